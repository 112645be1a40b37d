"""Each language runs from --code and from a file, as editors on any system save it."""

import pytest

# language: (the tool that it needs, its extension, a program that doubles its input)
PROGRAMS = {
    "python": ("python3", "py", "n = int(input())\nprint(n * 2)\n"),
    "sh": ("sh", "sh", "read n\nif true; then\necho $((n * 2))\nfi\n"),
    "bash": ("bash", "bash", "read n\n[[ $n ]] && echo $((n * 2))\n"),
    "node": ("node", "js", "const n = require('fs').readFileSync(0)\nconsole.log(n * 2)\n"),
    "ruby": ("ruby", "rb", "n = gets.to_i\nputs n * 2\n"),
    "perl": ("perl", "pl", 'my $n = <STDIN>;\nprint $n * 2, "\\n";\n'),
    "c": (
        "cc",
        "c",
        "#include <math.h>\n#include <stdio.h>\n"
        'int main(void) { double n; scanf("%lf", &n); printf("%g\\n", sqrt(n * n * 4)); }\n',
    ),
    "cpp": (
        "c++",
        "cpp",
        '#include <cstdio>\nint main() { auto n = new int; std::scanf("%d", n);\n'
        'std::printf("%d\\n", *n * 2); }\n',
    ),
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_extension_picks_the_language_despite_crlf_and_a_bom(box, tmp_path, language):
    tool, extension, source = PROGRAMS[language]
    box.require(tool)
    path = tmp_path / f"my prog.{extension}"
    path.write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    r = box.json("--file", path, "--stdin", "21\n")
    assert (r["stdout"], r["stderr"], r["status"]) == ("42\n", "", "ok")


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("python", "import os\nprint('kept')\nos.kill(os.getpid(), 9)"),
        ("node", "console.log('kept'); process.kill(process.pid, 9)"),
        ("ruby", "puts 'kept'; Process.kill(9, $$); sleep"),
        ("perl", 'print "kept\\n"; kill 9, $$'),
    ],
    ids=["python", "node", "ruby", "perl"],
)
def test_lines_printed_before_a_kill_are_kept(box, language, source):
    box.require(PROGRAMS[language][0])
    r = box.json("--language", language, "--code", source)
    assert (r["stdout"], r["signal"]) == ("kept\n", 9)


def test_python_and_python3_both_resolve(box):
    assert box.sh("python -c 'print(1)'; python3 -c 'print(2)'")["stdout"] == "1\n2\n"


def test_a_compile_error_has_the_compilers_words(box):
    box.require("cc")
    r = box.json("--language", "c", "--code", "int main(void) { return missing; }")
    assert r["status"] == "compile_error"
    assert "missing" in r["stderr"]
    assert r["exit_code"] != 0


def test_compile_flags_reach_the_compiler(box):
    box.require("cc")
    code = "int main(void) { return A + B; }"
    r = box.json("--language", "c", "--compile-flags", "-DA=3 -DB=4", "--code", code)
    assert (r["status"], r["exit_code"]) == ("exited", 7)


@pytest.mark.needs("memory")
def test_compiling_is_outside_the_programs_budget(box):
    box.require("c++")
    code = '#include <iostream>\nint main() { std::cout << "small"; }'
    r = box.json("--language", "cpp", "--memory", "24m", "--code", code)
    assert (r["status"], r["stdout"]) == ("ok", "small")
    assert r["peak_memory_bytes"] <= 24 << 20
