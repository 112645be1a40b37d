"""`batch --remote` against workers that misbehave on cue."""

import json
import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from helpers import wait_until

TOKEN = "a-token-for-these-tests"
HANG_UP, HALF_A_REPLY = "hang up", "half a reply"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=(), missing=0):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(data) + missing), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {"error": "wrong token"})
        elif self.path == "/v1/profiles":
            self.answer(200, {"profiles": [{"name": "hardened"}]})
        else:
            self.answer(404, {})

    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((job, time.monotonic()))
        result = {"status": "ok", "exit_code": 0, "stdout": job["code"]}
        cue = self.server.script(job) or (200, result)
        if cue == HALF_A_REPLY:
            self.answer(200, result, missing=10)
        if cue in (HANG_UP, HALF_A_REPLY):
            self.close_connection = True
        else:
            self.answer(*cue)


@pytest.fixture
def worker():
    """Starts a worker. Its script maps a job to a cue, or to None for a good result."""
    servers = []

    def start(script=lambda job: None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.requests = script, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def in_turn(*cues):
    remaining = list(cues)
    return lambda job: remaining.pop(0) if remaining else None


def lines(*codes):
    return "".join(json.dumps({"id": code, "code": code}) + "\n" for code in codes)


def environment(token=TOKEN):
    return {**os.environ, "AGENT_SANDBOX_TOKEN": token, "no_proxy": "*"}


@pytest.fixture
def batch(cli):
    def run(url, *codes, flags=(), token=TOKEN):
        done = cli(
            "batch", "-", "--remote", url, *flags, input=lines(*codes), env=environment(token)
        )
        done.results = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run


def test_jobs_are_spread_over_every_address(worker, batch):
    both_busy = threading.Barrier(2, timeout=60)
    workers = [worker(lambda job: both_busy.wait() and None) for _ in range(2)]
    done = batch(",".join(w.url + "/" for w in workers), "a", "b", flags=["--jobs", 2])
    assert done.returncode == 0, done.stderr
    assert sorted((r["id"], r["stdout"]) for r in done.results) == [("a", "a"), ("b", "b")]
    assert [len(w.requests) for w in workers] == [1, 1]


@pytest.mark.parametrize(
    "cue",
    [
        HANG_UP,
        HALF_A_REPLY,
        (429, {"error": "full"}),
        (503, {"error": "draining"}),
        (502, "a proxy's page"),
        (200, ["not a result"]),
        (200, {"status": "error", "error": "the guest was lost"}),
    ],
    ids=str,
)
def test_an_unanswered_job_is_sent_again_and_has_one_result(worker, batch, cue):
    server = worker(in_turn(cue, cue))
    done = batch(server.url, "a")
    assert done.returncode == 0, done.stderr
    assert [(r["id"], r["status"]) for r in done.results] == [("a", "ok")]
    assert len(server.requests) == 3


def test_a_fleet_that_stays_busy_is_left_alone_for_as_long_as_it_asks(worker, batch):
    server = worker(in_turn(*[(429, {}, [("Retry-After", "1")])] * 4))
    assert batch(server.url, "a").returncode == 0
    times = [when for _, when in server.requests]
    assert len(times) == 5 and times[4] - times[3] >= 1


def test_a_failing_program_is_a_result_and_runs_once(worker, batch):
    server = worker(lambda job: (200, {"status": "exited", "exit_code": 3, "stdout": "a\0b"}))
    done = batch(server.url, "a")
    assert [(r["exit_code"], r["stdout"]) for r in done.results] == [(3, "a\0b")]
    assert (done.returncode, len(server.requests)) == (0, 1)


def test_a_job_that_always_loses_its_worker_is_given_up_and_the_rest_go_on(worker, batch):
    server = worker(lambda job: HANG_UP if job["code"] == "poison" else None)
    done = batch(server.url, "poison", "fine", flags=["--jobs", 1])
    assert [(r["id"], r["status"]) for r in done.results] == [("poison", "error"), ("fine", "ok")]
    assert "no result in four runs" in done.results[0]["error"]
    assert sum(job["code"] == "poison" for job, _ in server.requests) == 4


def test_a_refused_job_is_an_error_in_the_workers_words(worker, batch):
    server = worker(in_turn((400, {"error": "memory is above the limit\x1b[2J"})))
    done = batch(server.url, "a")
    assert done.returncode == 1 and len(server.requests) == 1
    assert "memory is above the limit\\x1b[2J" in done.results[0]["error"]


def test_an_address_that_is_down_is_passed_over(worker, batch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = batch(f"{down},{worker().url}", *"abcd")
        assert sorted(r["id"] for r in done.results if r["status"] == "ok") == list("abcd")
        alone = batch(down, "a")
    assert (alone.returncode, alone.results) == (1, [])
    assert "cannot reach a worker" in alone.stderr


def test_a_redirect_is_not_followed_with_the_token(worker, batch):
    elsewhere = worker()
    done = batch(worker(in_turn((307, {}, [("Location", elsewhere.url + "/v1/run")]))).url, "a")
    assert (done.returncode, done.results, elsewhere.requests) == (1, [], [])


def test_jobs_that_the_fleet_could_not_take_are_left_for_resume(worker, cli, tmp_path):
    server = worker(in_turn(None, (401, {"error": "the token changed"})))
    jobs, out = tmp_path / "jobs", tmp_path / "out"
    jobs.write_text(lines(*"abc"))
    command = ["batch", jobs, "--remote", server.url, "--jobs", 1, "--out", out]
    assert cli(*command, env=environment()).returncode == 1
    assert cli(*command, "--resume", env=environment()).returncode == 0
    assert [json.loads(line)["stdout"] for line in out.read_text().splitlines()] == list("abc")


def test_ctrl_c_ends_a_wait_for_a_worker(worker, cli, tmp_path):
    released = threading.Event()
    server = worker(lambda job: released.wait(120) and HANG_UP)
    (tmp_path / "jobs").write_text(lines("a"))
    with cli.popen("batch", tmp_path / "jobs", "--remote", server.url, env=environment()) as child:
        wait_until(lambda: server.requests, "the job")
        child.send_signal(signal.SIGINT)
        assert child.wait(60) != 0
    released.set()


def test_a_token_file_may_come_from_any_editor(worker, batch, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    done = batch(worker().url, "a", flags=["--token-file", tmp_path / "token"], token="other")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("url", "token", "words"),
    [
        ("{url}", "wrong", "the token was refused"),
        ("{url}", "", "there is no token"),
        ("{url}", TOKEN + "\r\nX-Other: header", "not one word"),
        ("{url}/elsewhere", TOKEN, "no worker there"),
        ("{url},", TOKEN, "not a worker's address"),
        ("{host}", TOKEN, "not a worker's address"),
        ("ftp://{host}", TOKEN, "not a worker's address"),
        ("http://me:hunter2@{host}", TOKEN, "no user name or password"),
    ],
)
def test_a_bad_address_or_token_stops_it_before_any_job(worker, batch, url, token, words):
    server = worker()
    done = batch(url.format(url=server.url, host=server.url[len("http://") :]), "a", token=token)
    assert done.returncode != 0 and words in done.stderr
    assert "hunter2" not in done.stderr and TOKEN not in done.stderr
    assert (done.results, server.requests) == ([], [])
