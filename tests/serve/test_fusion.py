"""SandboxFusion's POST /run_code."""

import base64

import pytest


def run_code(server, code, language="python", **more):
    answer = server.call("POST", "/run_code", {"code": code, "language": language, **more})
    assert answer.status == 200, answer.body
    return answer.json


def test_the_request_that_trainers_send(server):
    defaults = {"compile_timeout": 10, "run_timeout": 10, "memory_limit_MB": 1024}
    reply = run_code(server, "print(input())", stdin="5\n", files={}, fetch_files=[], **defaults)
    assert reply["run_result"].pop("execution_time") > 0
    assert reply == {
        "status": "Success",
        "message": "",
        "compile_result": None,
        "run_result": {"status": "Finished", "return_code": 0, "stdout": "5\n", "stderr": ""},
        "executor_pod_name": None,
        "files": {},
    }


def test_a_failing_program(server):
    reply = run_code(server, "assert False", stdin=None)
    assert (reply["status"], reply["run_result"]["status"]) == ("Failed", "Finished")
    assert reply["run_result"]["return_code"] == 1
    assert "AssertionError" in reply["run_result"]["stderr"]


def test_a_timeout(server):
    reply = run_code(server, "while True: pass", run_timeout=0.1)
    assert (reply["status"], reply["run_result"]["status"]) == ("Failed", "TimeLimitExceeded")
    assert reply["run_result"]["return_code"] is None


def test_memory_can_be_lowered_and_never_raised(server):
    assert run_code(server, "x = b'x' * (80 << 20)")["status"] == "Success"
    assert run_code(server, "x = b'x' * (80 << 20)", memory_limit_MB=48)["status"] == "Failed"
    reply = run_code(server, "x = b'x' * (200 << 20)", memory_limit_MB=1024)
    assert (reply["status"], reply["run_result"]["return_code"]) == ("Failed", -9)
    assert "128 MiB" in reply["message"]


def test_files_go_both_ways_as_base64(server):
    files = {"data/in": base64.b64encode(b"\xff\0").decode(), "skipped": None}
    code = "cp data/in bytes; echo hi >text"
    reply = run_code(server, code, "bash", files=files, fetch_files=["bytes", "text", "absent"])
    assert reply["files"] == {"bytes": "/wA=", "text": "aGkK"}


def test_a_compiled_program_reports_both_steps(server):
    good = run_code(server, "int main() { return 0; }", "cpp")
    assert (good["status"], good["compile_result"]["return_code"]) == ("Success", 0)
    bad = run_code(server, "int main() { oops }", "cpp")
    assert (bad["status"], bad["run_result"]) == ("Failed", None)
    assert bad["compile_result"]["return_code"] != 0
    assert "oops" in bad["compile_result"]["stderr"]


def test_pytest(server):
    code = "def test_good(): pass\ndef test_bad(): assert False\n"
    assert "1 failed, 1 passed" in run_code(server, code, "pytest")["run_result"]["stdout"]
    assert run_code(server, code, "pytest", args=["-k", "good"])["status"] == "Success"


def test_the_query_picks_a_profile(server):
    body = {"code": "id -u", "language": "bash"}
    reply = server.call("POST", "/run_code?profile=agent", body).json
    assert reply["run_result"]["stdout"] == "10001\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"code": "", "language": "lean"}, "not supported"),
        ({"code": ""}, "language"),
        ({"language": "python"}, "code"),
        ({"code": "", "language": "python", "run_timeout": "long"}, "run_timeout"),
        ({"code": "", "language": "python", "files": {"a": "%%%"}}, "base64"),
    ],
)
def test_a_bad_request_says_why(server, body, words):
    answer = server.call("POST", "/run_code", body)
    assert answer.status == 400
    assert words in answer.json["error"]
