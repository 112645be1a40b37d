"""`agent-sandbox mcp`, spoken to line by line."""

import base64
import itertools
import json
import math
import re
import signal
import subprocess

import pytest

from helpers import wait_until
from processes import processes_where

REVISION = "io.modelcontextprotocol/protocolVersion"


class Client:
    def __init__(self, process):
        self.process = process
        self.ids = itertools.count(1)

    def send_line(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        number = next(self.ids)
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        self.send_line(json.dumps(message).encode())
        return number

    def cancel(self, number):
        message = {"method": "notifications/cancelled", "params": {"requestId": number}}
        self.send_line(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, **params):
        number = self.send(method, **params)
        response = self.receive()
        assert response["id"] == number
        return response.get("result") or response.get("error", {})

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def text(self, tool, fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"] == fails, result
        return result["content"][0]["text"]


@pytest.fixture
def start(cli):
    clients = []

    def started(*flags):
        clients.append(
            Client(cli.popen("mcp", *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        )
        return clients[-1]

    yield started
    for client in clients:
        with client.process as process:
            process.stdin.close()
            assert process.wait() in (0, -signal.SIGTERM)


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def endless(start, tmp_path):
    """A client with a command in progress, that call's id, and a test of whether it still runs."""
    client = start("--timeout", "3600")
    name = f"{tmp_path.name}-{client.process.pid}"
    command = f"exec -a {name} sleep 1000"
    number = client.send("tools/call", name="run_command", arguments={"command": command})

    def running():
        return processes_where(lambda line: line.startswith(f"{name}\0".encode()))

    wait_until(running, "the command to start")
    return client, number, running


def test_descriptions_state_the_operators_limits(start):
    def description(*flags):
        return start(*flags).ask("tools/list")["tools"][0]["description"]

    assert re.search("30 s for each call; 512 MiB of memory.*no network", description())
    changed = description("--memory", "64m", "--timeout", "5", "--allow-host", "example.org")
    assert re.search("5 s for each call; 64 MiB of memory.*only: example.org", changed)


def test_all_tools_act_in_one_sandbox_until_reset(client):
    client.text("write_file", path="src/é.txt", content="one\n")
    command = "[[ -e é.txt ]] && cat é.txt - > both.txt; id -u"
    assert "10001" in client.text("run_command", command=command, cwd="src", stdin="two\n")
    assert client.text("read_file", path="src/both.txt") == "one\ntwo\n"
    assert client.text("list_files", path="src") == "both.txt\t8 bytes\né.txt\t4 bytes\n"
    client.text("run_code", code="kept = 1")
    client.text("reset")
    assert client.text("list_files") == "(empty)\n"
    assert "NameError" in client.text("run_code", code="kept", fails=True)


def test_a_long_file_is_read_in_pages_of_whole_characters(client):
    client.text("write_file", path="long", content="€" * 10000)
    first, offset = re.fullmatch(
        r"(€+)\n\[.*offset: (\d+).*\]\n", client.text("read_file", path="long")
    ).groups()
    assert first + client.text("read_file", path="long", offset=int(offset)) == "€" * 10000


def test_binary_files_travel_as_base64_and_images_as_images(client):
    png = base64.b64encode(b"\x89PNG\r\n\x1a\n\0").decode()
    client.text("write_file", path="a.png", content=png, base64=True)
    client.text("write_file", path="a.bin", content="AP8=", base64=True)
    assert client.call("read_file", path="a.png")["content"][1]["data"] == png
    assert "base64" in client.text("read_file", path="a.bin", fails=True)
    assert client.text("read_file", path="a.bin", base64=True) == "AP8="


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("run_code", {"code": "1", "timeout": 31}, "at most 30 seconds"),
        ("run_code", {"code": "1", "timeout": -1}, "above 0"),
        ("run_code", {"code": "1", "profile": "subprocess"}, "no argument 'profile'"),
        ("run_command", {"command": "true", "network": "full"}, "no argument 'network'"),
        ("run_command", {}, "'command' to be a string"),
        ("read_file", {"path": "a\0b"}, "NUL"),
        ("read_file", {"path": "absent"}, "No such file"),
        ("read_file", {"path": "../proc/1/maps"}, "../proc/1/maps"),
        ("write_file", {"path": "a", "content": "!", "base64": True}, "not base64"),
    ],
)
def test_a_wrong_call_is_an_error_that_the_model_can_read(client, tool, arguments, words):
    assert words in client.text(tool, fails=True, **arguments)


def test_results_carry_hints(client):
    assert "Hint: The program was stopped" in client.text(
        "run_command", command="sleep 1000", timeout=0.1, fails=True
    )
    assert "variables are kept" in client.text(
        "run_code", code="while 1: 1", timeout=0.1, fails=True
    )
    flood = client.text("run_code", code="print('first', 'x' * 10**6, 'last')")
    assert len(flood) < 21000 and re.search("(?s)first.*last.*Hint: Only the start", flood)


def test_a_sandbox_past_its_lifetime_is_replaced_and_the_model_is_told(start):
    client = start("--lifetime", "0.5")

    def replaced():
        return "runs in a new one" in client.call("list_files")["content"][0]["text"]

    assert not replaced()
    wait_until(replaced, "the lifetime to pass")


def test_cancelling_ends_the_command_and_leaves_it_unanswered(endless):
    client, number, running = endless
    waiting = client.send("tools/call", name="write_file", arguments={"path": "a", "content": ""})
    assert client.ask("ping") == {}
    client.cancel(waiting)
    client.cancel(number)
    assert client.text("list_files") == "(empty)\n"
    assert not running()


@pytest.mark.parametrize("how", ["signal", "hang up"])
def test_nothing_is_left_when_the_client_goes(endless, how):
    client, _, running = endless
    client.process.terminate() if how == "signal" else client.process.stdout.close()
    client.process.wait()
    assert not running()


def test_piped_requests_are_all_answered(cli):
    def call(number, code):
        params = {"name": "run_code", "arguments": {"code": code}}
        return json.dumps(
            {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        )

    done = cli("mcp", input=f"\ufeff{call('a', 'x = 6')}\r\n\r\n{call('b', 'x * 7')}")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, first["id"], second["id"]) == (0, "a", "b")
    assert second["result"]["content"][0]["text"] == "[value]\n42\n"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"[]", -32600),
        (b'{"id": {}, "method": "ping"}', -32600),
        (b" " * (33 << 20), -32600),
        (b'{"id": 1, "method": "resources/list"}', -32601),
        (b'{"id": 1, "method": "tools/call", "params": 3}', -32602),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_message_gets_an_error_and_the_server_goes_on(client, line, code):
    client.send_line(line)
    assert client.receive()["error"]["code"] == code
    assert client.ask("ping") == {}


def message_of(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def run_code(number, code, **more):
    return message_of(number, "tools/call", name="run_code", arguments={"code": code}, **more)


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_whatever_json_dumps_writes_is_answered_with_its_id(request, who):
    ids = [2**64, "\ud83d", 1.5]
    calls = [run_code(each, "print(ascii('\ud83d'))", _meta={"score": math.nan}) for each in ids]
    done = request.getfixturevalue(who)("mcp", input="\n".join(map(json.dumps, calls)))
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["id"] for answer in answers] == ids
    assert all("'\\ufffd'" in answer["result"]["content"][0]["text"] for answer in answers)


def test_too_large_a_request_is_refused_with_its_id(client):
    assert "JSON values" in client.ask("ping", bulk=[{}] * 10**6)["message"]
    assert "32 MiB" in client.ask("ping", bulk="x" * (33 << 20))["message"]


def test_a_batch_is_answered_in_one_array_under_its_revision(client):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [run_code("a", "x = 6"), note, message_of("b", "ping"), 5, run_code("c", "x * 7")]
    client.ask("initialize", protocolVersion="2025-03-26")
    client.send_line(json.dumps([note]).encode())  # which has no answer
    client.send_line(json.dumps(batch).encode())
    answers = {answer["id"]: answer for answer in client.receive()}
    assert answers.keys() == {"a", "b", None, "c"}
    assert "42" in answers["c"]["result"]["content"][0]["text"]
    assert answers[None]["error"]["code"] == -32600

    client.ask("initialize", protocolVersion="2025-06-18")
    client.send_line(json.dumps(batch).encode())
    assert "2025-03-26" in client.receive()["error"]["message"]


def test_a_cancelled_call_does_not_hold_back_its_batch(client):
    client.ask("initialize", protocolVersion="2025-03-26")
    client.send_line(json.dumps([run_code(2**64, "while 1: pass"), run_code("b", "1")]).encode())
    client.cancel(2**64)
    assert [answer["id"] for answer in client.receive()] == ["b"]


@pytest.mark.parametrize("line", [b"{", b"[]", b'{"id": null, "method": "ping"}'])
def test_an_unknown_id_is_null_only_after_a_handshake(client, line):
    client.ask("server/discover", _meta={REVISION: "2026-07-28"})
    client.send_line(line)
    assert client.receive().keys() == {"jsonrpc", "error"}
    client.ask("initialize", protocolVersion="2025-06-18")
    client.send_line(line)
    assert client.receive()["id"] is None


def test_revisions_are_negotiated(client):
    assert client.ask("initialize", protocolVersion="2024-11-05")["protocolVersion"] == "2024-11-05"
    assert client.ask("initialize", protocolVersion="1999-01-01")["protocolVersion"] == "2025-11-25"
    refusal = client.ask("tools/list", _meta={REVISION: "2099-01-01"})
    assert (refusal["code"], refusal["data"]["supported"][0]) == (-32022, "2026-07-28")


def test_the_audit_log_may_be_standard_error(start, capfd):
    assert "42" in start("--audit-log", "/dev/stderr").text("run_code", code="6 * 7")
    assert "6 * 7" in capfd.readouterr().err


def test_the_shell_lasts_only_under_coding(start):
    for profile, expected in (("coding", "/tmp 1\n"), ("agent", "/workspace\n")):
        client = start("--profile", profile)
        client.text("run_command", command="cd /tmp; export A=1")
        assert expected in client.text("run_command", command="echo $PWD $A")
        long = "wc -c <<'END'\n" + ("x" * 99 + "\n") * 2000 + "END\n"
        assert "200000" in client.text("run_command", command=long)

        started = client.text("run_command", command="echo $PWD $A; sleep 99", background=True)
        assert "id 1" in started
        assert client.text("read_output", id=1, timeout=20) == f"[stdout]\n{expected}[running]\n"
        assert client.text("stop_command", id=1) == "[signaled, exit code 137]\n"
        client.text("read_output", id=1, fails=True)


def test_edit_file_needs_one_match(client):
    client.text("write_file", path="f", content="one two two")
    assert "more than once" in client.text("edit_file", path="f", old="two", new="", fails=True)
    assert "not in" in client.text("edit_file", path="f", old="six", new="", fails=True)
    client.text("edit_file", path="f", old="one", new="é")
    assert client.text("read_file", path="f") == "é two two"
