"""The table of languages: names, --language-file on each front door, and missing toolchains."""

import json
import subprocess

import pytest

from agent_sandbox import Sandbox, UsageError
from serve.server import Server

AWK = "name = awk\nextensions = awk\nrun = awk -f {source}\n"
SIX = "BEGIN { print 2 * 3 }"


@pytest.fixture
def awk(tmp_path):
    (tmp_path / "awk.ini").write_text(AWK)
    return tmp_path / "awk.ini"


def batch(cli, jobs, *flags):
    lines = "".join(json.dumps({"id": i, **job}) + "\n" for i, job in enumerate(jobs))
    results = map(json.loads, cli("batch", *flags, "-", input=lines).stdout.splitlines())
    return sorted(results, key=lambda result: result["id"])


def test_aliases_in_any_case(cli):
    jobs = [
        {"language": "python3", "code": "print(6)"},
        {"language": "Python", "code": "print(6)"},
        {"language": "javascript", "code": "console.log(6)"},
        {"language": "nodejs", "code": "console.log(6)"},
        {"language": "C++", "code": 'extern "C" int puts(const char *); int main() { puts("6"); }'},
    ]
    assert [result["stdout"] for result in batch(cli, jobs)] == ["6\n"] * 5


def test_run_takes_its_extension_and_a_profile_finds_the_file_beside_it(cli, awk, tmp_path):
    (tmp_path / "six.AWK").write_text(SIX)
    (tmp_path / "mine.ini").write_text("extends = hardened\nlanguage-file = awk.ini\n")
    result = cli.result("--profile", tmp_path / "mine.ini", "--file", tmp_path / "six.AWK")
    assert result["stdout"] == "6\n"


def test_batch_and_python_have_it_only_when_it_is_named(cli, awk):
    jobs = [{"language": "awk", "code": SIX}, {"language": "cobol", "code": ""}]
    known, unknown = batch(cli, jobs, "--language-file", awk)
    assert known["stdout"] == "6\n"
    assert unknown["status"] == "error"
    assert "unknown language 'cobol'" in unknown["error"]
    assert Sandbox(language_files=[awk]).run(SIX, language="awk").stdout == "6\n"
    with pytest.raises(UsageError, match="unknown language 'awk'"):
        Sandbox().run(SIX, language="awk")


def test_the_server_lists_and_runs_it(cli, awk):
    with Server(*cli.line("serve", "--language-file", awk)) as server:
        names = server.call("GET", "/v1/profiles").json["languages"]
        assert (names[0], names[-1], "java" in names) == ("python", "awk", True)
        assert server.run(language="awk", code=SIX)["stdout"] == "6\n"
        reply = server.call("POST", "/run_code", {"language": "awk", "code": SIX}).json
        assert reply["run_result"]["stdout"] == "6\n"


def test_mcp_lists_and_runs_it(cli, awk):
    def call(language, code):
        return "tools/call", {"name": "run_code", "arguments": {"language": language, "code": code}}

    calls = [("tools/list", {}), call("awk", SIX), call("python3", "6 * 7")]
    calls += [call("pytest", "def test_it(): pass"), call("c", "oops")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    answers = []
    with cli.popen("mcp", "--language-file", awk, **pipes) as server:
        for number, (method, params) in enumerate(calls):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            answers.append(json.loads(server.stdout.readline())["result"])
    assert "awk" in answers[0]["tools"][0]["inputSchema"]["properties"]["language"]["enum"]
    for answer, words in zip(answers[1:], ["6\n", "42", "1 passed", "compile_error"]):
        assert words in answer["content"][0]["text"]


def test_it_replaces_a_built_in_language_under_all_its_names(cli, tmp_path):
    (tmp_path / "node.ini").write_text(AWK.replace("name = awk", "name = node"))
    flags = ["--language-file", tmp_path / "node.ini", "--language", "js"]
    assert cli.result(*flags, "--code", SIX)["stdout"] == "6\n"


def test_its_variables_yield_to_the_users(user_cli, shc):
    code = ["--code", "echo 'echo $GREETING'"]
    assert user_cli.result(*shc, *code)["stdout"] == "hello\n"
    assert user_cli.result(*shc, "--env", "GREETING=hi", *code)["stdout"] == "hi\n"


def test_one_compilation_serves_all_cases_and_is_not_charged(user_cli, shc):
    code = 'sleep 2.2; echo "echo $(date +%N)"'
    cases = [{"stdin": "", "expected_stdout": "other"}] * 3
    job = {"language": "shell-compiled", "code": code, "cases": cases, "timeout": 2}
    (result,) = batch(user_cli, [job], *shc[:2])
    assert [case["status"] for case in result["cases"]] == ["ok"] * 3
    assert len({case["stdout"] for case in result["cases"]}) == 1


@pytest.mark.parametrize(
    "commands",
    ["run = no-such-tool {source}", "compile = no-such-tool {source} {program}\nrun = {program}"],
)
def test_a_missing_toolchain_is_an_error_that_names_the_package(cli, tmp_path, commands):
    (tmp_path / "x.ini").write_text(f"name = x\nextensions = .x\npackage = x-tools\n{commands}\n")
    result = cli.result("--language-file", tmp_path / "x.ini", "--language", "x", "--code", "")
    assert (result["status"], result["exit_code"]) == ("error", 125)
    assert "'no-such-tool'" in result["error"]
    assert "x-tools" in result["error"]


def test_a_program_cannot_pass_its_failure_off_as_a_missing_toolchain(cli):
    result = cli.result("--language", "sh", "--code", "exec no-such-tool")
    assert (result["status"], result["exit_code"]) == ("exited", 127)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (AWK + "compil = x", "x.ini:4: unknown key 'compil'; the nearest is 'compile'"),
        (AWK + "run = x {source}", "x.ini:4: 'run' is given twice"),
        (AWK.replace("{source}", "{file}"), "x.ini:3: 'run' has no placeholder {file}"),
        (AWK.replace("{source}", "main.awk"), "'run' must read {source}"),
        (AWK.replace("-f", "'-f"), "not closed"),
        (AWK.replace("-f", "&& x"), "no shell reads it"),
        (AWK + "compile = cc {source}", "must write the file {program}"),
        (AWK + "source = ../x", "'../x' cannot be in 'source'"),
        (AWK + "aliases = js", "'js' is a name of the language node"),
        (AWK.replace("name = awk", "name = python"), "cannot be replaced"),
        ("", "'name' is missing"),
        ("#" * (2 << 20), "too large"),
    ],
    ids=range(12),
)
def test_a_mistake_is_named_before_any_job_runs(cli, tmp_path, text, words):
    (tmp_path / "x.ini").write_text(text)
    done = cli("batch", "--language-file", tmp_path / "x.ini", "-", input='{"code": ""}')
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert words in done.stderr


def test_a_file_that_a_job_could_rewrite_is_refused(user_cli, user_dir):
    (user_dir / "project").mkdir()
    (user_dir / "project/awk.ini").write_text(AWK)
    flags = ["run", "--language-file", "project/awk.ini", "--language", "awk", "--code", SIX]
    assert "could rewrite" in user_cli(*flags, "--mount", "project:/data:rw").stderr
    assert user_cli(*flags, "--mount", "project:/data").stdout == "6\n"


def test_pytest_runs_beside_a_mounted_project(tmp_path):
    (tmp_path / "mine.py").write_text("six = 6")
    tmp_path.chmod(0o755)
    code = "from mine import six\ndef test_it(): assert six == 6"
    result = Sandbox("judge", mounts=[f"{tmp_path}:/work:rw"]).run(code, language="pytest")
    assert "1 passed" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
