"""The E2B protocol: the official clients, and what they never send."""

import contextlib
import gzip

import pytest

import doc_examples
from helpers import ROOT, wait_until
from serve.server import Sleeper, answer_of, keys_of, without_e2b_settings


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
