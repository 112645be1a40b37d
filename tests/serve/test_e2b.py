"""The E2B protocol: the official clients, and what they never send."""

import base64
import contextlib
import gzip
import hashlib
from datetime import datetime
from urllib.parse import urlencode

import pytest

import doc_examples
from helpers import ROOT, wait_until
from processes import Sleeper
from serve.server import answer_of, keys_of, without_e2b_settings


@pytest.fixture
def client_settings(server):
    return {"E2B_API_URL": server.url, "E2B_SANDBOX_URL": server.url, "E2B_API_KEY": server.token}


@pytest.fixture
def create(server):
    made = []

    def create_one(**order):
        answer = server.call("POST", "/sandboxes", {"templateID": "base", **order})
        assert answer.status == 201, answer.body
        made.append(answer.json)
        return answer.json

    yield create_one
    for box in made:
        server.call("DELETE", f"/sandboxes/{box['sandboxID']}")


def test_the_e2b_sdk(node_test, client_settings):
    node_test("e2b.test.mjs", **client_settings)


def test_the_code_interpreter_sdk(node_test, client_settings):
    node_test("interpreter.test.mjs", **client_settings)


def test_the_openai_agents_sdk(node_test, client_settings):
    node_test("agents.test.mjs", **client_settings)


def test_the_example_in_the_docs(server, node_folder):
    (node_folder / "token").write_text(server.token)
    settings, program = doc_examples.blocks(ROOT / "docs/e2b.md")
    with contextlib.closing(doc_examples.Reader(node_folder, without_e2b_settings())) as reader:
        reader.succeed(settings.text.replace("http://127.0.0.1:8750", server.url))
        assert reader.env["E2B_API_URL"] == reader.env["E2B_SANDBOX_URL"] == server.url
        reader.write("example.mjs", program.text)
        assert reader.succeed("node example.mjs") == "3 numbers.txt\n\n6\n"


def test_a_sandboxs_key_opens_no_other_and_nothing_else(server, create):
    mine, other = create(), create()
    assert server.call("POST", "/files?path=secret", b"x", keys_of(other)).status == 200
    assert server.call("GET", "/files?path=secret", None, keys_of(other)).body == b"x"
    assert server.call("GET", "/files?path=secret", None, keys_of(mine)).status == 404

    key = mine["envdAccessToken"]
    for shown in [key, key.replace(mine["sandboxID"], other["sandboxID"]), other["sandboxID"], ""]:
        headers = {**keys_of(other), "X-Access-Token": shown}
        assert server.call("GET", "/files?path=secret", None, headers).status == 401
    for path in ["/sandboxes", f"/sandboxes/{mine['sandboxID']}", "/v1/profiles"]:
        headers = {**keys_of(mine), "X-API-Key": key, "Authorization": f"Bearer {key}"}
        assert server.call("GET", path, None, headers).status == 401


def test_a_sandbox_cannot_reach_another(server, create):
    def succeeds(box, code):
        events = answer_of(server.start_command(box, ["python3", "-c", code])).body
        return b'"exitCode":0' in events

    listener, neighbour = create(), create()
    listen = "import socket, time; s = socket.create_server(('127.0.0.1', 4000)); time.sleep(600)"
    connect = "import socket; socket.create_connection(('127.0.0.1', 4000))"
    stream = server.start_command(listener, ["python3", "-c", listen])
    wait_until(lambda: succeeds(listener, connect), "the listener")
    assert not succeeds(neighbour, connect)
    stream.close()


def test_a_client_can_give_up_the_network_that_the_operator_grants(serve):
    server = serve("--network", "full")
    code = f"import socket; socket.create_connection(('127.0.0.1', {server.port}))"
    for allowed in [True, False]:
        box = server.call("POST", "/sandboxes", {"allow_internet_access": allowed}).json
        events = answer_of(server.start_command(box, ["python3", "-c", code])).body
        assert (b'"exitCode":0' in events) == allowed


def test_no_path_reaches_a_host_file(server, create, tmp_path):
    (tmp_path / "canary").write_text("from the host")
    box = create()
    answer_of(server.start_command(box, ["ln", "-s", str(tmp_path), "link"]))
    for path in [f"{tmp_path}/canary", f"../../..{tmp_path}/canary", "link/canary", "%00"]:
        answer = server.call("GET", f"/files?path={path}", None, keys_of(box))
        assert answer.status in (400, 404)
        assert b"from the host" not in answer.body


def test_a_download_is_never_a_page(server, create):
    box = create()
    server.call("POST", "/files?path=x.html", b"<script></script>", keys_of(box))
    headers = server.call("GET", "/files?path=x.html", None, keys_of(box)).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment"


def test_a_bad_upload_writes_nothing(server, create):
    box = create()
    form = {**keys_of(box), "Content-Type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n1\r\n'
    packed = {**keys_of(box), "Content-Encoding": "gzip"}
    assert server.call("POST", "/files", part + part, form).status == 400
    assert server.call("POST", "/files?path=x", gzip.compress(b"12345")[:-3], packed).status == 400
    assert (
        server.call("POST", "/files?path=x", gzip.compress(bytes(33 << 20)), packed).status == 413
    )
    assert server.call("GET", "/files?path=x", None, keys_of(box)).status == 404
    assert server.call("POST", "/files", part + b"--b--", form).status == 200
    assert server.call("GET", "/files?path=x", None, keys_of(box)).body == b"1"


def test_downloads_together_are_bounded(serve):
    server = serve("--max-body", "1m")
    box = server.call("POST", "/sandboxes", {}).json
    answer_of(server.start_command(box, ["truncate", "-s", "64M", "large"]))
    unread = server.send("GET", "/files?path=large", None, keys_of(box)).getresponse()
    assert server.call("GET", "/files?path=large", None, keys_of(box)).status == 429
    assert len(unread.read()) == 64 << 20
    wait_until(
        lambda: server.call("HEAD", "/files?path=large", None, keys_of(box)).status == 200, "room"
    )


def test_home_is_found_where_the_back_end_cannot_place_it(serve):
    server = serve("--backend", "landlock")
    box = server.call("POST", "/sandboxes", {}).json
    assert server.call("POST", "/files?path=/home/user/x", b"hi", keys_of(box)).status == 200
    assert b'"exitCode":0' in answer_of(server.start_command(box, ["grep", "hi", "x"])).body


def test_a_full_workspace_gets_507(serve):
    server = serve("--workspace", "1m")
    box = server.call("POST", "/sandboxes", {}).json
    assert server.call("POST", "/files?path=x", bytes(2 << 20), keys_of(box)).status == 507


@pytest.mark.parametrize(
    "body", [b"", b"{}", b"\0\0\0\0\x09{}", b"\1\0\0\0\2{}", b"\0\0\0\0\2{}", b"\0\xff\xff\xff\xff"]
)
def test_a_malformed_stream_call_gets_a_connect_error(server, create, body):
    answer = server.call("POST", "/process.Process/Start", body, keys_of(create()))
    assert answer.body[0] == 2
    assert b'"invalid_argument"' in answer.body


def test_a_client_that_does_not_read_cannot_hold_up_a_kill(server, create):
    before = server.descriptors()
    box, sleeper = create(), Sleeper()
    stream = server.start_command(box, ["sh", "-c", f"{' '.join(sleeper.argv)} & yes"])
    wait_until(sleeper.running, "the command to start")
    assert server.call("DELETE", f"/sandboxes/{box['sandboxID']}").status == 204
    wait_until(lambda: not sleeper.running(), "the command to end")
    stream.close()
    wait_until(lambda: server.descriptors() <= before, "its descriptors to be closed")


def seconds_of_life(server, box):
    info = server.call("GET", f"/sandboxes/{box['sandboxID']}").json
    start, end = (datetime.fromisoformat(info[key]) for key in ["startedAt", "endAt"])
    return (end - start).total_seconds()


@pytest.mark.parametrize("bound", [200, 3600, None])
def test_no_timeout_passes_the_operators_lifetime(serve, bound):
    server = serve("--max-lifetime", "9000", *(["--lifetime", str(bound)] if bound else []))
    box = server.call("POST", "/sandboxes", {"timeout": 5000}).json
    assert seconds_of_life(server, box) == (bound or 5000)
    for call in ["connect", "timeout"]:
        server.call("POST", f"/sandboxes/{box['sandboxID']}/{call}", {"timeout": 8000})
        life = seconds_of_life(server, box)
        assert life == pytest.approx(bound, abs=1) if bound else life >= 8000


def test_a_sandbox_that_is_kept_alive_still_ends_at_the_operators_lifetime(serve):
    server = serve("--lifetime", "2")
    path = f"/sandboxes/{server.call('POST', '/sandboxes', {}).json['sandboxID']}/timeout"
    assert server.call("POST", path, {"timeout": 600}).status == 204
    wait_until(lambda: server.call("POST", path, {"timeout": 600}).status == 404, "its end")


def test_the_traffic_token_opens_no_file_or_command_and_the_domain_is_nobodys(server, create):
    box = create()
    assert box["domain"] == f"agent-sandbox.localhost:{server.port}"

    def status(method, path, header, token):
        return server.call(method, path, None, {"Authorization": None, header: box[token]}).status

    assert status("GET", "/contexts", "E2B-Traffic-Access-Token", "trafficAccessToken") == 200
    for call in ("GET", "/files?path=a"), ("POST", "/execute"), ("POST", "/process.Process/List"):
        assert status(*call, "X-Access-Token", "envdAccessToken") != 401
        assert status(*call, "X-Access-Token", "trafficAccessToken") == 401
        assert status(*call, "E2B-Traffic-Access-Token", "trafficAccessToken") == 401


def test_a_link_to_read_cannot_be_recut_into_one_to_write(server, create):
    box = create()
    digest = hashlib.sha256(f"x:write:y:read::{box['envdAccessToken']}".encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    as_user = {"Authorization": "Basic " + base64.b64encode(b"user:").decode()}
    signed = urlencode({"path": "x:write:y", "signature": signature})
    recut = urlencode({"path": "x", "username": "y:read:", "signature": signature})
    assert server.call("GET", f"/files?{signed}", None, as_user).status == 404
    assert server.call("POST", f"/files?{recut}", b"x", as_user).status == 401


@pytest.mark.parametrize("port", ["0", "00000", "65536", "49983", "80"])
def test_naming_a_sandbox_in_the_host_is_no_signature(server, create, port):
    box = create()
    assert server.call("POST", "/files?path=secret", b"kept", keys_of(box)).status == 200
    named = {"Host": f"{port}-{box['sandboxID']}.{box['domain']}"}

    def read(signed):
        signature = "v1_" + base64.b64encode(hashlib.sha256(signed.encode()).digest()).decode()
        query = urlencode({"path": "secret", "signature": signature})
        return server.call("GET", f"/files?{query}", None, named)

    assert read("wrong").status in (401, 403)
    if port != "80":
        assert read(f"secret:read::{box['envdAccessToken']}").body == b"kept"


def test_waiting_cells_and_unpacked_uploads_count_as_bodies(serve):
    server = serve("--max-body", "100k")
    box = server.call("POST", "/sandboxes", {}).json
    cell = {"code": "import time; time.sleep(600)".ljust(100_000)}
    packed = {**keys_of(box), "Content-Encoding": "gzip"}
    upload = ("POST", "/files?path=x", gzip.compress(bytes(100_000)), packed)
    cells = [server.send("POST", "/execute", cell, keys_of(box)) for _ in range(8)]
    answers = [connection.getresponse() for connection in cells]
    assert [answer.status for answer in answers] == [200] * 8
    assert server.call("POST", "/execute", cell, keys_of(box)).status == 429
    assert server.call(*upload).status == 429
    for held in answers + cells:
        held.close()
    wait_until(lambda: server.metric("body_bytes") == 0, "the cells to be released")
    assert server.call(*upload).status == 200


def test_input_that_is_never_read_times_out(server, create):
    box, sleeper = create(), Sleeper()
    with contextlib.closing(server.start_command(box, sleeper.argv)) as stream:
        stream.getresponse().read(1)
        [command] = server.call("POST", "/process.Process/List", {}, keys_of(box)).json["processes"]
        headers = {**keys_of(box), "Connect-Timeout-Ms": "200"}
        for size, expected in [(1, (200, None)), (8 << 20, (504, "deadline_exceeded"))]:
            data = base64.b64encode(bytes(size)).decode()
            message = {"process": {"pid": command["pid"]}, "input": {"stdin": data}}
            answer = server.call("POST", "/process.Process/SendInput", message, headers)
            assert (answer.status, answer.json.get("code")) == expected


def test_the_audit_log_may_be_the_servers_own_stream(serve, capfd):
    server = serve("--audit-log", "/dev/stderr")
    box = server.call("POST", "/sandboxes", {}).json
    assert b'"exitCode":0' in answer_of(server.start_command(box, ["true"])).body
    assert b'"42"' in server.call("POST", "/execute", {"code": "6 * 7"}, keys_of(box)).body
    assert "6 * 7" in capfd.readouterr().err
