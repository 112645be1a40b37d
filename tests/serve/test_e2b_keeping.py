"""E2B's calls that keep a sandbox's files or reach its ports, where the SDK cannot show them."""

import json
import os
import ssl
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest

from helpers import wait_until
from serve.server import answer_of, keys_of

ECHO = """
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/chunks":
            self.wfile.write(b"HTTP/1.1 200 OK\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n"
                             b"1\\r\\na\\r\\n2\\r\\nbc\\r\\n0\\r\\n\\r\\n"
                             b"HTTP/1.1 418 Second\\r\\n\\r\\n")
        elif self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Go\\r\\nSec-WebSocket-Accept: a\\r\\n\\r\\n"
                             + self.headers.get("Upgrade", "").encode())
            while (data := self.rfile.read1()) not in (b"", b"bye"):
                self.wfile.write(data)
            self.wfile.write(data)
        elif self.path == "/junk":
            self.wfile.write(b"x" * 100000)
        else:
            self.send_response(202)
            self.send_header("X-Seen", self.path)
            self.end_headers()
            self.wfile.write(str(self.headers).encode() + body)
    do_POST = do_GET
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
"""


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data/agent-sandbox"


def create(server, **order):
    answer = server.call("POST", "/sandboxes", order)
    assert answer.status == 201, answer.body
    return answer.json


def act(server, box, call, **body):
    return server.call("POST", f"/sandboxes/{box['sandboxID']}/{call}", body)


def write(server, box, path, data):
    return server.call("POST", f"/files?path={path}", data, keys_of(box))


def read(server, box, path):
    return server.call("GET", f"/files?path={path}", None, keys_of(box))


def test_a_killed_server_resumes_its_paused_sandboxes_with_their_files(serve, store):
    first = serve()
    paused, running = create(first, envVars={"A": "b"}, metadata={"k": "v"}), create(first)
    for path in ["note", "/workspace/note"]:
        write(first, paused, path, path.encode())
    assert act(first, paused, "pause").status == 204
    assert act(first, paused, "pause").status == 409
    assert serve().call("GET", "/v2/sandboxes").json == [], "it is still the first server's"
    first.process.kill()
    first.process.wait()

    second = serve()
    [found] = second.call("GET", "/v2/sandboxes").json
    assert (found["state"], found["metadata"]) == ("paused", {"k": "v"})
    assert act(second, running, "connect").status == 404
    assert read(second, paused, "note").status == 502
    assert act(second, paused, "connect").json["state"] == "running"
    for path in ["note", "/workspace/note"]:
        assert read(second, paused, path).body == path.encode()
    events = answer_of(second.start_command(paused, ["sh", "-c", 'test "$A" = b'])).body
    assert b'"exitCode":0' in events
    assert os.listdir(store / "layers")
    second.call("DELETE", f"/sandboxes/{paused['sandboxID']}")
    wait_until(lambda: not os.listdir(store / "layers"), "its files to be removed")


@pytest.mark.parametrize("flags", [[], ["--writable-root"]], ids=["read-only", "writable"])
def test_the_boot_id_changes_when_the_processes_are_lost_and_only_then(serve, flags):
    path = "/proc/sys/kernel/random/boot_id"
    server = serve("--profiles", "agent", *flags)
    box = create(server)
    seen = [Path(path).read_bytes(), read(server, box, path).body]
    for memory in True, False:
        assert act(server, box, "pause", memory=memory).status == 204
        act(server, box, "connect")
        seen.append(read(server, box, path).body)
    hosts, first, kept, rebooted = seen
    assert hosts != first == kept != rebooted != hosts
    assert f"{uuid.UUID(first.decode().strip(), version=4)}\n".encode() == first
    writable = f"grep ' /proc/sys' /proc/self/mountinfo | cut -d' ' -f6 | grep -v ^ro || : > {path}"
    assert b'"exitCode":2' in answer_of(server.start_command(box, ["sh", "-c", writable])).body


def test_what_is_stored_is_bounded_and_a_refused_pause_changes_nothing(serve):
    for bound in ("--max-stored", "1"), ("--max-stored-size", "4k"):
        server = serve("--profiles", "agent", *bound)
        box = create(server)
        write(server, box, "x", b"x" * 8192)
        assert act(server, box, "snapshots", name="one").status == 201
        refusal = act(server, box, "pause")
        assert (refusal.status, bound[0] in refusal.json["message"]) == (429, True)
        assert b'"exitCode":0' in answer_of(server.start_command(box, ["true"])).body
        assert server.call("DELETE", "/templates/one").status == 204
        assert act(server, box, "pause").status == 204


def test_a_template_is_the_operators_snapshot_but_nothing_of_the_hosts(serve, cli, tmp_path):
    (tmp_path / "host").mkdir()
    overlay = ["--mount", f"{tmp_path}/host:/data:overlay"]
    for name, flags in ("plain", []), ("mounted", overlay):
        line = cli.line("run", "--save", name, *flags, "--", "sh", "-c", "echo hi > x")
        subprocess.run(line, check=True)
    server = serve("--profiles", "agent")
    assert read(server, create(server, templateID="plain"), "x").body == b"hi\n"
    for name in ["mounted", f"oci:{tmp_path}", "never-pulled", "../plain"]:
        assert server.call("POST", "/sandboxes", {"templateID": name}).status == 400
        assert server.call("GET", f"/templates/aliases/{quote(name, safe='')}").status == 404
    assert server.call("DELETE", "/templates/plain").status == 404
    for name in ["plain", "base", "agent"]:
        assert server.call("GET", f"/templates/aliases/{name}").json["templateID"] == name


def test_a_port_needs_its_token_and_is_never_the_page(serve):
    server = serve("--profiles", "agent")
    box, other = create(server, network={"allowPublicTraffic": True}), create(server)
    stream = server.start_command(box, ["python3", "-c", ECHO])

    def visit(path, body=None, port=8000, token=box["trafficAccessToken"]):
        host = f"{port}-{box['sandboxID']}.{box['domain']}"
        headers = {"Host": host, "Authorization": None, "E2B-Traffic-Access-Token": token}
        return server.call("POST" if body else "GET", path, body, headers)

    wait_until(lambda: visit("/").status == 202, "the listener")
    for wrong in [None, other["trafficAccessToken"], box["envdAccessToken"], server.token]:
        assert visit("/", token=wrong).status == 403
    answer = visit("/v1/run?a=%20b", b"y" * (1 << 20))
    assert answer.headers["X-Seen"] == "/v1/run?a=%20b"
    assert answer.body.endswith(b"\n" + b"y" * (1 << 20))
    assert box["trafficAccessToken"].encode() not in answer.body
    assert visit("/chunks").body == b"abc"
    assert [visit(path).status for path in ("/junk", "/socket")] == [502, 502]
    assert [visit("/", port=port).status for port in (8001, 49983)] == [502, 502]
    assert server.call("GET", "/").status == 200
    stream.close()


@pytest.mark.parametrize("tls", [False, True])
def test_a_websocket_carries_bytes_until_either_side_ends(serve, tmp_path, tls):
    flags, trust = [], None
    if tls:
        cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
        subprocess.run([*make.split(), *names], check=True, capture_output=True)
        flags = ["--tls-cert", cert, "--tls-key", key]
        trust = ssl.create_default_context(cafile=cert)
    server = serve("--profiles", "agent", *flags, tls=trust)

    def ask(box, path="/socket", token=True):
        headers = {
            "Host": f"8000-{box['sandboxID']}.{box['domain']}",
            "E2B-Traffic-Access-Token": box["trafficAccessToken"] if token else None,
            "Connection": "Upgrade",
            "Upgrade": "websocket",
        }
        connection = server.send("GET", path, None, headers)
        reader = connection.sock.makefile("rb")
        head = b"".join(iter(reader.readline, b"\r\n"))
        return int(head.split()[1]), head, connection.sock, reader

    def connect(box):
        status, head, sock, reader = ask(box)
        assert (status, b"Sec-WebSocket-Accept: a" in head) == (101, True)
        assert reader.read(9) == b"websocket"
        return sock, reader

    box, doomed = create(server), create(server)
    for each in box, doomed:
        server.start_command(each, ["python3", "-c", ECHO]).getresponse().close()
        wait_until(lambda each=each: ask(each, "/")[0] == 202, "the listener")
    assert ask(box, token=False)[0] == 403

    sock, reader = connect(box)
    for _ in range(16):
        data = os.urandom(1 << 16)
        sock.sendall(data)
        assert reader.read(len(data)) == data
    sock.sendall(b"bye")
    assert reader.read() == b"bye"

    sock, reader = connect(doomed)
    server.call("DELETE", f"/sandboxes/{doomed['sandboxID']}")
    assert reader.read() == b""

    sock, reader = connect(box)
    reader.close()
    sock.close()
    wait_until(lambda: server.metric("connections") == 1, "every tunnel to be closed")

    sock, reader = connect(box)
    server.process.terminate()
    assert (reader.read(), server.process.wait(30)) == (b"", 0)


def test_root_needs_a_writable_root_and_the_operators_workdir_holds(serve):
    root = "/files?path=/etc/mine&username=root"
    plain = serve("--profiles", "agent", "--workdir", "/project")
    box = create(plain)
    assert plain.call("POST", root, b"x", keys_of(box)).status == 501
    assert write(plain, box, "x", b"").json[0]["path"] == "/project/x"
    writable = serve("--profiles", "agent", "--writable-root")
    box = create(writable)
    assert writable.call("POST", root, b"x", keys_of(box)).status == 200
    assert b'"exitCode":0' in answer_of(writable.start_command(box, ["test", "-O", "/etc"])).body


def test_an_upload_may_pass_max_body_and_a_create_can_be_retried(serve):
    server = serve("--profiles", "agent", "--max-body", "100k", "--max-upload", "2m")
    keys = ["a", "a", "b"]
    made = [server.call("POST", "/sandboxes", {}, {"Idempotency-Key": key}).json for key in keys]
    assert made[0] == made[1] != made[2]
    data = os.urandom(1 << 20)
    for name, body in ("sized", data), ("chunked", iter([data[:50_000], data[50_000:]])):
        assert write(server, made[0], name, body).status == 200
        assert read(server, made[0], name).body == data
    assert "--max-upload" in json.loads(write(server, made[0], "x", data * 3).body)["message"]
