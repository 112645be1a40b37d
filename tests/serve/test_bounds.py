"""What happens at each bound, when a client leaves, and when the server is told to stop."""

import os
import signal
import subprocess

import pytest

from helpers import PYTHON, ROOT, wait_until
from processes import Sleeper
from serve.server import answer_of


def start_sleeper(server, **job):
    sleeper = Sleeper()
    connection = server.send("POST", "/v1/run", {"argv": sleeper.argv, **job})
    wait_until(sleeper.running, "the job to start")
    return sleeper, connection


def post_head(server, length):
    return (
        f"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n"
        f"Content-Length: {length}\r\n\r\n"
    ).encode()


def test_a_full_queue_gets_429_and_the_waiting_job_still_runs(serve):
    server = serve("--jobs", "1", "--queue", "1", "--timeout", "600")
    _, running = start_sleeper(server)
    waiting = server.send("POST", "/v1/run", {"code": "print(1)"})
    wait_until(lambda: server.metric("runs_queued") == 1, "the job to queue")
    for path, extra, status in [("/v1/run", {}, 429), ("/run_code", {"language": "python"}, 504)]:
        refused = server.call("POST", path, {"code": "", **extra})
        assert (refused.status, refused.headers["Retry-After"]) == (status, "1")
    assert server.call("GET", "/healthz").status == 200
    running.close()
    assert answer_of(waiting).json["stdout"] == "1\n"


def test_a_client_that_leaves_ends_its_run_or_its_wait(serve):
    server = serve("--jobs", "1", "--timeout", "600")
    sleeper, running = start_sleeper(server)
    waiting = server.send("POST", "/v1/run", {"code": ""})
    wait_until(lambda: server.metric("runs_queued") == 1, "the job to queue")
    waiting.close()
    wait_until(lambda: server.metric("runs_queued") == 0, "the queue to empty")
    assert sleeper.running()
    running.close()
    wait_until(lambda: not sleeper.running(), "the job to end")
    wait_until(lambda: server.metric("runs_active") == 0, "the slot to be free")


def test_a_body_past_the_bound_gets_413_however_it_is_sent(serve):
    server = serve("--max-body", "1k")
    fits = b'{"code": ""}'.ljust(1024)
    assert server.call("POST", "/v1/run", fits).status == 200
    for body in [fits + b" ", iter([fits, b" "]), fits * 8192]:
        answer = server.call("POST", "/v1/run", body)
        assert answer.status == 413
        assert "--max-body" in answer.json["error"]
    with server.socket() as client:
        client.sendall(post_head(server, 1 << 40))
        assert client.recv(12) == b"HTTP/1.1 413"


def test_bodies_together_are_bounded(serve):
    server = serve("--max-body", "1k")
    clients = [server.socket() for _ in range(8)]
    for client in clients:
        client.sendall(post_head(server, 1024))
    wait_until(lambda: server.metric("body_bytes") == 8192, "the bodies to be counted")
    assert server.call("POST", "/v1/run", {"code": ""}).status == 429
    for client in clients:
        client.close()
    wait_until(lambda: server.metric("body_bytes") == 0, "the bodies to be released")
    assert server.call("POST", "/v1/run", {"code": ""}).status == 200


@pytest.mark.parametrize("path", ["/healthz", "/", "/openapi.json"])
@pytest.mark.parametrize("header", ["Content-Length: 1024", "Transfer-Encoding: chunked"])
def test_no_body_is_awaited_without_the_token(server, path, header):
    with server.socket() as client:
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 413"
        assert server.metric("body_bytes") == 0
    assert server.call("GET", path, b"", {"Authorization": None}).status == 200


@pytest.mark.parametrize("path", ["/v1/run", "/run_code"])
def test_the_values_in_a_body_are_bounded(server, path):
    job = {"language": "python", "code": "", "stdin": '"[{,' * 30000 + "\\"}
    assert server.call("POST", path, {**job, "meta": [0] * 19000}).status == 200
    answer = server.call("POST", path, {**job, "meta": [0] * 20000})
    assert answer.status == 413
    assert "JSON values" in answer.json["error"]


def test_headers_that_trickle_are_cut_off_but_a_long_run_is_not(serve):
    server = serve("--header-timeout", "1", "--timeout", "600")
    sleeper, running = start_sleeper(server)
    with server.socket() as client, pytest.raises(ConnectionError):
        client.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
        wait_until(lambda: client.sendall(b"x"), "the server to hang up")
    assert sleeper.running()
    running.close()


def test_connections_past_the_bound_get_429(serve):
    server = serve("--max-connections", "2")
    held = [server.send("GET", "/v1/profiles") for _ in range(2)]
    assert [answer_of(connection).status for connection in held] == [200, 200]
    assert server.call("GET", "/v1/profiles").status == 429
    held[0].close()
    wait_until(lambda: server.call("GET", "/v1/profiles").status == 200, "room")


def test_open_sandboxes_are_bounded(serve):
    server = serve("--max-sandboxes", "1")
    first = server.call("POST", "/sandboxes", {"templateID": "base"})
    assert first.status == 201
    assert server.call("POST", "/sandboxes", {"templateID": "base"}).status == 429
    assert server.call("DELETE", f"/sandboxes/{first.json['sandboxID']}").status == 204
    assert server.call("POST", "/sandboxes", {"templateID": "base"}).status == 201


def test_open_sandboxes_can_be_turned_off(serve):
    answer = serve("--max-sandboxes", "0").call("POST", "/sandboxes", {"templateID": "base"})
    assert answer.status == 403
    assert "--max-sandboxes" in answer.json["message"]


def test_sigterm_finishes_the_work_in_hand_and_refuses_more(serve):
    server = serve("--jobs", "1", "--timeout", "600", "--drain-timeout", "600")
    _, running = start_sleeper(server)
    waiting = server.send("POST", "/v1/run", {"code": "print('finished')"})
    wait_until(lambda: server.metric("runs_queued") == 1, "the job to queue")
    server.process.terminate()
    wait_until(lambda: server.call("GET", "/healthz").status == 503, "the drain to begin")
    assert server.call("POST", "/v1/run", {"code": ""}).status == 503
    running.close()
    assert answer_of(waiting).json["stdout"] == "finished\n"
    assert server.process.wait(60) == 0


def test_a_run_that_outlasts_the_drain_is_ended_and_told_so(serve):
    server = serve("--timeout", "600", "--drain-timeout", "0.1")
    sleeper, running = start_sleeper(server)
    server.process.terminate()
    assert answer_of(running).status == 503
    assert server.process.wait(60) == 0
    assert not sleeper.running()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_server(serve, cli, how):
    server = serve("--timeout", "600", "--drain-timeout", "0")
    one_shot, _connection = start_sleeper(server)
    box = server.call("POST", "/sandboxes", {"templateID": "base"}).json
    command = Sleeper()
    _stream = server.start_command(box, command.argv)
    wait_until(command.running, "the command to start")
    server.process.send_signal(how)
    server.process.wait(60)
    wait_until(lambda: not one_shot.running() and not command.running(), "the sandboxes to end")
    assert cli("cleanup", "--session", server.session).returncode == 0


def test_a_short_soak_loses_no_answer_and_leaves_nothing():
    soak = [PYTHON, ROOT / "bench/harness.py", "serve_soak"]
    done = subprocess.run(soak, env={**os.environ, "ASB_SOAK_SECONDS": "2"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"right answers" in done.stdout
