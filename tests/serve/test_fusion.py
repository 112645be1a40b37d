"""SandboxFusion's POST /run_code and /run_jupyter."""

import base64
import os
import subprocess

import pytest

from helpers import wait_until
from serve.server import Server, answer_of

AS_VERL = {"compile_timeout": 10, "run_timeout": 10, "memory_limit_MB": 1024, "language": "python"}
ENDLESS = {"argv": ["sleep", "600"]}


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


def test_right_answers_that_need_room_succeed_by_default(server):
    reply = run_code(server, "x = b'x' * (160 << 20); print('y' * 1_300_000)", **AS_VERL)
    assert (reply["status"], len(reply["run_result"]["stdout"])) == ("Success", 1_300_001)
    assert run_code(server, "x = b'x' * (80 << 20)", memory_limit_MB=48)["status"] == "Failed"


def test_the_operators_profile_holds_and_each_lowered_limit_is_logged_once(serve):
    server = serve("--profiles", "hardened", "judge", stderr=subprocess.PIPE)
    for mebibytes in 1024, 2048:
        code = "x = b'x' * (200 << 20)"
        reply = run_code(server, code, memory_limit_MB=mebibytes, run_timeout=mebibytes)
        assert (reply["status"], reply["run_result"]["return_code"]) == ("Failed", -9)
        assert "128 MiB" in reply["message"]
    server.process.terminate()
    with server.process.stderr as log:
        said = [line for line in log if "lowered" in line]
    assert [("--memory" in line, "--timeout" in line) for line in said] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_that_was_cut_is_no_success(server, stream):
    order = {"code": f"import sys; sys.{stream}.write('x' * (2 << 20))", "language": "python"}
    reply = server.call("POST", "/run_code?profile=hardened", order).json
    assert (reply["status"], reply["run_result"]["return_code"]) == ("Failed", 0)
    assert "cut" in reply["message"]


def test_overload_is_a_504_which_is_all_that_trainers_retry(serve):
    server = serve("--jobs", 1, "--queue", 0, "--timeout", 600, "--drain-timeout", 0)
    busy = server.send("POST", "/v1/run", ENDLESS)
    wait_until(lambda: server.metric("runs_active") == 1, "the first job to start")
    assert server.call("POST", "/run_code", {"code": "", **AS_VERL}).status == 504
    assert server.call("POST", "/run_jupyter", {"cells": []}).status == 504
    assert server.call("POST", "/v1/run", {"code": ""}).status == 429
    busy.close()


def test_a_wait_that_would_outlast_the_client_or_the_server_ends_in_504(serve):
    server = serve("--jobs", 1, "--timeout", 600, "--drain-timeout", 0)
    busy = server.send("POST", "/v1/run", ENDLESS)
    wait_until(lambda: server.metric("runs_active") == 1, "the first job to start")
    assert server.call("POST", "/run_jupyter", {"cells": [], "total_timeout": 0.1}).status == 504
    waiting = server.send("POST", "/run_code", {"code": "", **AS_VERL})
    wait_until(lambda: server.metric("runs_queued") == 1, "the request to queue")
    server.process.terminate()
    assert answer_of(waiting).status == 504
    waiting.close()
    busy.close()


def test_a_program_that_shares_its_cpu_is_held_to_cpu_time(cli):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with Server(*one_cpu, *cli.line("serve", "--timeout", 600)) as server:
        busy = server.send("POST", "/v1/run", ENDLESS)
        wait_until(lambda: server.metric("runs_active") == 1, "the first job to start")
        assert run_code(server, "sleep 1.1", "bash", run_timeout=1)["status"] == "Success"
        busy.close()
        wait_until(lambda: server.metric("runs_active") == 0, "the first job to end")
        assert run_code(server, "sleep 1.1", "bash", run_timeout=1)["status"] == "Failed"


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_a_burst_of_right_answers_all_succeed(request, who):
    command = request.getfixturevalue(who)
    with Server(*command.line("serve"), **command.options) as server:
        order = {"code": "print(int(input()) * 2)", **AS_VERL}
        sent = [server.send("POST", "/run_code", {**order, "stdin": str(n)}) for n in range(256)]
        answers = [answer_of(connection) for connection in sent]
        for connection in sent:
            connection.close()
    assert [answer.status for answer in answers] == [200] * 256
    assert [int(answer.json["run_result"]["stdout"]) for answer in answers] == [*range(0, 512, 2)]


def run_jupyter(server, *cells, **more):
    answer = server.call("POST", "/run_jupyter", {"cells": cells, **more})
    assert answer.status == 200, answer.body
    return answer.json


def test_cells_share_variables_and_go_on_after_an_exception(server):
    cells = "a = open('in').read()", "a", "1 / 0", "print(a, file=open('out', 'w', 1)); print(6)"
    reply = run_jupyter(server, *cells, files={"in": "aGk="}, fetch_files=["out", "absent"])
    assert (reply["status"], reply["driver"]["status"]) == ("Success", "Finished")
    assert reply["cells"][1]["display"] == [{"text/plain": "'hi'"}]
    assert reply["cells"][2]["error"][0]["ename"] == "ZeroDivisionError"
    assert reply["cells"][3] == {"stdout": "6\n", "stderr": "", "display": [], "error": []}
    assert reply["files"] == {"out": "aGkK"}
    assert run_jupyter(server, "a")["cells"][0]["error"][0]["ename"] == "NameError"


@pytest.mark.parametrize(
    ("cell", "more", "ending"),
    [
        ("while True: pass", {"cell_timeout": 0.2}, "TimeLimitExceeded"),
        ("while True: pass", {"total_timeout": 0.2}, "TimeLimitExceeded"),
        ("x = b'x' * (200 << 20)", {"memory_limit_MB": 64}, "Finished"),
        ("import os; os._exit(0)", {}, "Finished"),
    ],
)
def test_a_limit_or_a_crash_fails_the_notebook(server, cell, more, ending):
    reply = run_jupyter(server, cell, "print('never')", **more)
    assert (reply["status"], reply["driver"]["status"]) == ("Failed", ending)
    assert len(reply["cells"]) == 1
    assert reply["message"]


@pytest.mark.parametrize(
    "body", [{}, {"cells": [1]}, {"cells": [], "kernel": "ir"}, {"cells": [], "files": {"a": "%"}}]
)
def test_a_bad_notebook_is_refused(server, body):
    assert server.call("POST", "/run_jupyter", body).status == 400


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
