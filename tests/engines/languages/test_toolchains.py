"""Each built-in language with Debian's toolchain, under `judge` and with no other flag."""

import json
import shutil
import signal
import subprocess
import zipfile

import pytest

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# language: (its tool, a file's name, a program that doubles its input through 100,000 calls)
PROGRAMS = {
    "java": (
        "javac",
        "answer.java",
        """import java.util.*;
        class Deep { static int of(int n, int k) { return k == 0 ? n : of(n, k - 1) + 0 * k; } }
        /* indented */ public class Solution {
            public static void main(String[] args) {
                int n = new Scanner(System.in).nextInt();
                assert n >= 0;
                Runnable print = () -> System.out.println(Deep.of(n * 2, 100000));
                print.run();
            }
        }""",
    ),
    "go": (
        "go",
        "answer.go",
        """package main
        import "fmt"
        func deep(n, k int) int { if k == 0 { return n }; return deep(n, k-1) }
        func main() {
            var n int; fmt.Scan(&n)
            if n < 0 { panic("negative") }
            fmt.Println(deep(n*2, 100000))
        }""",
    ),
    "rust": (
        "rustc",
        "my answer.rs",
        """fn deep(n: i64, k: i64) -> i64 { if k == 0 { n } else { deep(n, k - 1) } }
        fn main() {
            let mut line = String::new();
            std::io::stdin().read_line(&mut line).unwrap();
            let n: i64 = line.trim().parse().unwrap();
            assert!(n >= 0);
            println!("{}", deep(n * 2, 100000));
        }""",
    ),
    "typescript": (
        "esbuild",
        "answer.ts",
        """import assert from "assert";
        import { readFileSync } from "node:fs";
        const deep = (n: number, k: number): number => (k ? deep(n, k - 1) : n);
        const n: number = Number(readFileSync(0, "utf8"));
        assert(n >= 0);
        console.log(deep(n * 2, 100000));""",
    ),
    "php": (
        "php",
        "answer.php",
        """function deep($n, $k) { return $k ? deep($n, $k - 1) : $n; }
        $n = (int) fgets(STDIN);
        assert($n >= 0);
        echo deep($n * 2, 100000), "\\n";""",
    ),
    "lua": (
        "lua",
        "answer.lua",
        """local function deep(n, k) if k == 0 then return n end return deep(n, k - 1) + 0 end
        local n = io.read("n")
        assert(n >= 0)
        print(deep(n * 2, 100000))""",
    ),
    "r": (
        "Rscript",
        "answer.R",
        """n <- as.integer(readLines("stdin"))
        stopifnot(n >= 0)
        cat(n * 2, "\\n", sep = "")""",
    ),
    "csharp": (
        "mcs",
        "answer.cs",
        """using System.Diagnostics;
        using System.Numerics;
        class Program {
            static int Deep(int n, int k) => k == 0 ? n : Deep(n, k - 1) + 0 * k;
            static void Main() {
                int n = Console.ReadLine().Split().Select(int.Parse).First();
                Debug.Assert(n >= 0);
                Console.WriteLine(new BigInteger(Deep(n * 2, 100000)));
            }
        }""",
    ),
}


def need(tool):
    if not shutil.which(tool, path=SYSTEM_PATH):
        pytest.skip(f"{tool} is not installed")


@pytest.mark.parametrize("language", PROGRAMS)
def test_cases_pass_and_a_failed_assertion_does_not(cli, language):
    tool, _, code = PROGRAMS[language]
    need(tool)
    cases = [{"stdin": f"{n}\n", "expected_stdout": f"{n * 2}\n"} for n in (21, 0, -1)]
    job = json.dumps({"language": language, "code": code, "cases": cases})
    result = json.loads(cli("batch", "--profile", "judge", "-", input=job).stdout)
    assert [case["passed"] for case in result["cases"]] == [True, True, False], result
    assert result["cases"][2]["exit_code"] != 0


@pytest.mark.parametrize("language", PROGRAMS)
def test_a_file_from_windows_runs_for_an_ordinary_user_and_spares_a_mount(
    user_cli, user_dir, language
):
    tool, name, code = PROGRAMS[language]
    need(tool)
    (user_dir / name).write_bytes(b"\xef\xbb\xbf" + code.replace("\n", "\r\n").encode())
    project = user_dir / "project"
    project.mkdir()
    shutil.chown(project, user_cli.uid)
    flags = ["--profile", "judge", "--mount", f"{project}:/work:rw", "--stdin", "21\n"]
    result = user_cli.result(*flags, "--file", name)
    assert (result["stdout"], result["stderr"], result["status"]) == ("42\n", "", "ok")
    assert not list(project.iterdir())


@pytest.mark.parametrize("language", ["java", "go", "rust", "typescript", "csharp"])
def test_a_compile_error_has_the_compilers_words(cli, language):
    need(PROGRAMS[language][0])
    result = cli.result("--language", language, "--code", "\n\n) broken")
    assert (result["status"], result["stdout"]) == ("compile_error", "")
    assert "main." in result["stderr"].lower()
    assert ":3" in result["stderr"] or "(3," in result["stderr"]


def test_java_collects_garbage_before_it_reaches_a_small_limit(cli):
    need("javac")
    code = """class A { static byte[] kept; public static void main(String[] x) {
        for (int i = 0; i < 200; i++) kept = new byte[4 << 20];
        System.out.print("done"); } }"""
    assert cli.result("--language", "java", "--code", code)["stdout"] == "done"


def test_go_test_passes_only_when_its_tests_do(cli):
    need("go")

    def run(body):
        code = 'package p\nimport ("os"; "testing")\nvar _ = os.Exit\n'
        code += f"func TestA(t *testing.T) {{{body}}}"
        return cli.result("--profile", "judge", "--language", "go_test", "--code", code)

    assert run("")["stdout"] == "PASS\nok\n"
    assert run('t.Error("no")')["exit_code"] == 1
    assert run("os.Exit(0)")["status"] == "exited"


def test_java_takes_a_package_and_the_jobs_own_jar(cli, tmp_path):
    need("javac")
    (tmp_path / "Six.java").write_text("package lib; public class Six { public static int n = 6; }")
    subprocess.run(["javac", "-d", ".", "Six.java"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(tmp_path / "six.jar", "w") as jar:
        jar.write(tmp_path / "lib/Six.class", "lib/Six.class")
    code = """package a.b;
public class Main { public static void main(String... x) { System.out.print(lib.Six.n); } }"""
    flags = ["--language", "java", "--file-in", tmp_path / "six.jar"]
    assert cli.result(*flags, "--code", code)["stdout"] == "6"


def test_the_precompiled_header_is_used_only_where_it_is_right(user_cli):
    need("c++")
    # -H lists the headers that were read, with "!" before a precompiled one.
    flags = ["--profile", "judge", "--language", "c++", "--compile-flags", "-H"]
    include = "#include <bits/stdc++.h>\n"
    used = user_cli.result(*flags, "--code", include + "#error")["stderr"]
    assert used.startswith("! /agent-sandbox-cache/bits/stdc++.h.gch")

    main = "int main() { assert(std::string().size()); }"
    assert user_cli.result(*flags, "--code", include * 2 + main)["signal"] == signal.SIGABRT
    assert user_cli.result(*flags, "--code", "#define NDEBUG\n" + include + main)["status"] == "ok"
