"""The server's own API: /v1/run, /v1/profiles, /v1/runs, /metrics and the OpenAPI file."""

import base64
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from serve.server import Server


@pytest.fixture(scope="module")
def openapi(server):
    return server.call("GET", "/openapi.json").json


def check_against(openapi, method, path, answer):
    response = openapi["paths"][path][method]["responses"][str(answer.status)]
    if "$ref" in response:
        response = openapi["components"]["responses"][response["$ref"].split("/")[-1]]
    content = response["content"][answer.headers.get_content_type()]
    if answer.headers.get_content_type() == "application/json":
        jsonschema.validate(answer.json, {**content["schema"], "components": openapi["components"]})


def test_every_operation_in_the_openapi_file_answers_as_described(server, openapi):
    server.run(code="")
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            example = content.get("application/json", {}).get("example")
            answer = server.call(method.upper(), path, example)
            assert answer.status == (403 if path in ("/v1/chaos", "/v1/latency") else 200)
            check_against(openapi, method, path, answer)


def test_a_job_goes_in_and_its_result_comes_out(server, openapi):
    result = server.run(
        id="first",
        meta={"k": [1]},
        code="import os; print(input(), os.environ['A'], open('in').read())\n"
        "open('out', 'wb').write(open('bytes', 'rb').read())",
        stdin="héllo\n",
        env={"A": "b"},
        files_in={"in": "text"},
        files_in_base64={"bytes": base64.b64encode(b"\xff\0").decode()},
        files_out=["out"],
    )
    assert (result["status"], result["stdout"]) == ("ok", "héllo b text\n")
    assert (result["id"], result["meta"], result["profile"]) == ("first", {"k": [1]}, "hardened")
    assert base64.b64decode(result["files_out_base64"]["out"]) == b"\xff\0"
    assert set(result) <= set(openapi["components"]["schemas"]["Result"]["properties"])


def test_a_failing_program_is_a_result(server):
    result = server.run(argv=["sh", "-c", "echo oops >&2; exit 3"])
    assert (result["status"], result["exit_code"], result["stderr"]) == ("exited", 3, "oops\n")


def test_cases_are_judged(server):
    cases = [{"stdin": "2", "expected_stdout": "4\n"}, {"stdin": "3", "expected_stdout": "7\n"}]
    assert server.run(code="print(int(input()) * 2)", cases=cases)["passed"] == 1


def test_a_graded_job_has_a_verdict_as_described(server, openapi):
    job = {"entry_point": "f", "test": "assert f() == 1", "limits": {"cpu_seconds": 5}}
    for value, verdict in ((1, "passed"), (2, "wrong_answer")):
        result = server.run(code=f"f = lambda: {value}", **job)
        assert result["verdict"] == verdict
        for name, sent in (("Job", {"code": "", **job}), ("Result", result)):
            jsonschema.validate(sent, {"$ref": f"#/components/schemas/{name}", **openapi})


def test_a_request_may_pick_a_profile_on_offer(server):
    code = "import os; print(os.getuid())"
    assert server.run(code=code)["stdout"] == "65534\n"
    assert server.run(code=code, profile="agent")["stdout"] == "10001\n"


def test_a_request_may_lower_a_limit(server):
    code = "x = b'x' * (80 << 20)"
    assert server.run(code=code)["status"] == "ok"
    assert server.run(code=code, limits={"memory_bytes": 48 << 20})["status"] == "out_of_memory"
    assert server.run(code="while True: pass", timeout=0.1)["status"] == "timed_out"


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"profile": "subprocess"}, "hardened, agent"),
        ({"profile": "profiles/agent.ini"}, "hardened, agent"),
        ({"profile": "hardened@subprocess"}, "hardened, agent"),
        ({"profile": "agent\0"}, "profile"),
        ({"profile": 1}, "profile"),
        ({"timeout": 11}, "10"),
        ({"limits": {"memory_bytes": 1 << 30}}, "memory"),
        ({"limits": {"pids": 0}}, "pids"),
        ({"backend": "subprocess"}, "backend"),
        ({"mounts": ["/tmp:/host"]}, "mounts"),
        ({"image": "debian"}, "image"),
        ({"python": "/bin/sh"}, "python"),
        ({"allow_hosts": ["localhost"]}, "allow_hosts"),
        ({"preload": "os"}, "preload"),
        ({"file": "/etc/hostname"}, "file"),
        ({"files_in": {"../x": ""}}, "../x"),
        ({"language": "cobol"}, "cobol"),
    ],
)
def test_a_request_for_more_than_the_policy_gives_is_refused(server, extra, words):
    answer = server.call("POST", "/v1/run", {"code": "print(1)", **extra})
    assert answer.status == 400
    assert words in answer.json["error"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"{}", b"null", b'{"code": 1}', b'{"code": "\xff"}', b"[" * 15_000],
    ids=lambda body: repr(body[:16]),
)
def test_a_malformed_body_gets_400_and_a_reason(server, body):
    answer = server.call("POST", "/v1/run", body)
    assert answer.status == 400
    assert answer.json["error"]


def test_a_byte_order_mark_and_a_chunked_body_are_fine(server):
    body = iter([b"\xef\xbb\xbf", json.dumps({"code": "print(1)"}).encode()])
    assert server.call("POST", "/v1/run", body).json["stdout"] == "1\n"


def test_a_wrong_path_or_method_says_so(server):
    assert server.call("GET", "/v1/%ff").status == 404
    # Only the status: a recent libmicrohttpd answers this one itself, in HTML.
    assert server.call("GET", "/v1/profiles%00.png").status == 400
    assert server.call("GET", "/../etc/passwd").status == 404
    answer = server.call("GET", "/v1/run")
    assert (answer.status, answer.headers["Allow"]) == (405, "POST")


def test_the_operators_flags_shape_every_profile(serve):
    server = serve("--profiles", "agent,hardened", "--timeout", "5", "--env", "WHO=operator")
    offered = server.call("GET", "/v1/profiles").json["profiles"]
    assert [(p["name"], p["limits"]["wall_seconds"]) for p in offered] == [
        ("agent", 5),
        ("hardened", 5),
    ]
    result = server.run(argv=["sh", "-c", "echo $WHO"])
    assert (result["profile"], result["stdout"]) == ("agent", "operator\n")


def test_a_profile_file_is_offered_by_its_name_alone(serve, tmp_path):
    (tmp_path / "small.ini").write_text("extends = hardened\nmemory = 64m\n")
    server = serve("--profile", tmp_path / "small.ini")
    assert str(tmp_path).encode() not in server.call("GET", "/v1/profiles").body
    assert server.run(code="", profile="small")["profile"] == "small"


def test_python_starts_warm_with_the_operators_modules(serve):
    code = "import sys; print('colorsys' in sys.modules)"
    assert serve("--preload", "colorsys").run(code=code)["stdout"] == "True\n"
    assert serve("--cold").run(code=code)["stdout"] == "False\n"


def test_many_clients_each_get_their_own_answer(server):
    with ThreadPoolExecutor(16) as pool:
        outputs = pool.map(lambda n: server.run(code=f"print({n})")["stdout"], range(48))
    assert list(outputs) == [f"{n}\n" for n in range(48)]


def test_recent_runs_hold_no_code_or_output(server):
    server.run(id="é" * 100, code="print('private')")
    answer = server.call("GET", "/v1/runs")
    assert answer.json["runs"][0]["id"].startswith("éé")
    assert b"private" not in answer.body


def test_metrics_count_runs_in_the_prometheus_form(server):
    name = 'runs_total{profile="hardened",status="exited"}'
    before = server.metric(name)
    server.run(code="raise SystemExit(1)")
    assert server.metric(name) == before + 1
    assert server.metric('run_seconds_bucket{le="+Inf"}') == server.metric("run_seconds_count")
    for line in server.call("GET", "/metrics").body.decode().splitlines():
        assert re.fullmatch(r"# (HELP|TYPE) \w+ .+|\w+(\{[^}]+\})? [\d.e+-]+", line)


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_whatever_json_dumps_writes_is_a_request(request, who):
    command, code = request.getfixturevalue(who), "print(ascii('\ud83d'))"
    with Server(*command.line("serve"), **command.options) as server:
        result = server.run(id=2**64, meta=[math.inf, "\ud83d"], code=code)
        order = {"code": code, "language": "python", "extra": [math.nan, 2**64]}
        answer = server.call("POST", "/run_code", order).json
    assert (result["id"], result["meta"]) == (2**64, [math.inf, "\ud83d"])
    assert result["stdout"] == answer["run_result"]["stdout"] == "'\\ufffd'\n"
