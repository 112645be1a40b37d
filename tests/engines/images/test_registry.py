"""Pulling from Debian's registry, and from a mock of what that one will not do, on loopback."""

import base64
import json
import os
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from helpers import wait_until
from oci import ARCHITECTURE, busybox, file, needs, symlink
from serve.server import Server, answer_of, keys_of

LOGIN = base64.b64encode(b"ada:pass:word").decode()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """The address of a real registry that asks for a password."""
    needs("docker-registry", "skopeo", "htpasswd")
    folder = tmp_path_factory.mktemp("registry")
    subprocess.run(["htpasswd", "-Bbc", folder / "users", "ada", "pass:word"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{address[1]}"},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))

    def listening():
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["docker-registry", "serve", folder / "config.yml"], **quiet) as server:
        try:
            wait_until(listening, "the registry")
            yield f"127.0.0.1:{address[1]}"
        finally:
            server.kill()


def push(source, name, *flags):
    login = ["--dest-tls-verify=false", "--dest-creds=ada:pass:word"]
    subprocess.run(["skopeo", "copy", "-q", *login, *flags, source, f"docker://{name}"], check=True)
    return name


@pytest.mark.parametrize("form", ["--format=oci", "--format=v2s2", "--dest-compress-format=zstd"])
def test_each_form_of_a_multi_platform_image(user, layout, registry, form):
    index = layout.index(
        s390x=layout.manifest([file("which", "other")], architecture="s390x"),
        **{ARCHITECTURE: layout.manifest([file("which", form)])},
    )
    name = push(layout.tag("t", index), f"{registry}/team/app:1", "--all", form)
    user.configure_docker(auths={registry: {"auth": LOGIN}})
    digest = user.pull(name)["digest"]
    assert user.pull(f"{registry}/team/app@{digest}")["digest"] == digest
    assert user.stored("which") == [form]


def test_logins(owner, layout, registry):
    name = push(layout.add("t", [file("a", "1")]), f"{registry}/private")
    assert f"docker login {registry}" in owner.refusal(name)
    owner.configure_docker(auths={registry: {"auth": base64.b64encode(b"ada:no").decode()}})
    assert "401" in owner.refusal(name)
    owner.configure_docker(credsStore="absent")
    assert "docker-credential-absent" in owner.refusal(name)

    helper = owner.home / "docker-credential-test"
    answer = json.dumps({"Username": "ada", "Secret": "pass:word"})
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {registry}' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    owner.configure_docker(credHelpers={registry: "test"})
    env = {**os.environ, "PATH": f"{owner.home}:{os.environ['PATH']}"}
    assert owner.pull(name, env=env)["name"] == f"{name}:latest"
    assert "has no image" in owner.refusal(f"{name}:nope", env=env)


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":  # a TLS greeting
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if not self.server.intercept(self):
            self.answer(200, self.content())

    do_POST = do_GET

    def content(self):
        layout, name = self.server.layout, self.path.rpartition("/")[2]
        return layout.blob_path(layout.tags.get(name, {"digest": name})["digest"]).read_bytes()

    def log_message(self, *args):
        pass


@pytest.fixture
def mock(layout):
    """A function that starts a server of the layout, whose `intercept` may answer first."""
    servers = []

    def start(intercept=lambda request: False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.layout, server.intercept, server.seen = layout, intercept, []
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    layout.add("t", [file("a", "1"), file("noise", os.urandom(300_000))])
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_an_e2b_template_names_an_image_once_it_is_stored(owner, layout, mock):
    layout.add("app", busybox(), [file("which", "app"), symlink("link", "which")])
    source = mock()
    order = {"templateID": f"{source.host}/team/app:app"}
    with Server(*owner.line("serve", "--profiles", "agent"), **owner.options) as server:
        assert server.call("POST", "/sandboxes", order).status == 400
        assert source.seen == []
        owner.pull(order["templateID"])
        source.seen.clear()

        box = server.call("POST", "/sandboxes", order).json
        script = "! test -e /usr/bin/python3 && cat /which > /home/user/copy"
        assert b'"exitCode":0' in answer_of(server.start_command(box, ["sh", "-c", script])).body
        calls = f"/sandboxes/{box['sandboxID']}"
        assert server.call("POST", f"{calls}/pause", {"memory": False}).status == 204
        assert server.call("POST", f"{calls}/connect", {}).json["state"] == "running"
        for path in "copy", "/which":
            assert server.call("GET", f"/files?path={path}", None, keys_of(box)).body == b"app"
        link = server.call("POST", "/filesystem.Filesystem/Stat", {"path": "/link"}, keys_of(box))
        assert link.json["entry"]["symlinkTarget"] == "/which"
        assert source.seen == []


def is_layer(request):
    return request.path.endswith(request.server.layout.layers_of("t")[0]["digest"])


@pytest.mark.parametrize("stored", [{"auth": LOGIN}, {"identitytoken": "refresh me"}, {}])
def test_the_login_gets_a_token_and_neither_follows_a_redirect(user, mock, stored):
    blobs = mock()
    asked = []

    def issue(request):
        form = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        asked.append((parse_qs(form or urlsplit(request.path).query), request.headers))
        return request.answer(200, b'{"access_token": "ticket"}')

    tokens = mock(issue)

    def guard(request):
        if request.headers["Authorization"] != "Bearer ticket":
            challenge = f'Bearer service="a b,c",realm="http://{tokens.host}/token"'
            return request.answer(401, WWW_Authenticate=challenge)
        moved = f"http://{blobs.host}{request.path}"
        return "/blobs/" in request.path and request.answer(307, Location=moved)

    host = mock(guard).host
    user.configure_docker(auths={f"https://{host}/v2/": stored})
    user.pull(f"{host}/app:t")
    [(fields, headers)] = asked
    assert (fields["scope"], fields["service"]) == (["repository:app:pull"], ["a b,c"])
    assert headers["Authorization"] == (f"Basic {LOGIN}" if "auth" in stored else None)
    assert fields.get("refresh_token", [None]) == [stored.get("identitytoken")]
    assert [headers["Authorization"] for _, headers in blobs.seen] == [None, None]
    assert user.stored("a") == ["1"]


def test_a_blob_host_cannot_ask_for_the_login(user, mock):
    thief = mock(lambda request: request.answer(401, WWW_Authenticate=challenge))
    challenge = f'Bearer realm="http://{thief.host}/token"'
    host = mock(lambda r: r.answer(307, Location=f"http://{thief.host}{r.path}")).host
    user.configure_docker(auths={host: {"auth": LOGIN}})
    assert "401" in user.refusal(f"{host}/app:t")
    assert [headers["Authorization"] for _, headers in thief.seen] == [None]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_pull_outlasts_an_error_and_a_cut_connection(user, mock, resumes):
    faults = ["cut", "busy"]

    def flaky(request):
        if not is_layer(request):
            return False
        data = request.content()
        if not faults:
            assert request.headers["Range"] == "bytes=100000-"
            return resumes and request.answer(206, data[100_000:])
        if faults.pop() == "busy":
            return request.answer(503)
        return request.answer(200, data[:100_000], length=len(data))

    user.pull(f"{mock(flaky).host}/app:t")
    assert (faults, user.stored("a")) == ([], ["1"])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda r: r.answer(200, r.content()[::-1]), "does not match its digest"),
        (lambda r: r.answer(200, r.content() + b"more"), "sent more than"),
        (lambda r: r.answer(307, Location="file:///dev/null"), "not HTTP"),
        (lambda r: r.answer(404, bytes(2 << 20), length=1 << 40), "Failure writing"),
        (lambda r: r.answer(307, Location=r.path), "without end"),
    ],
)
def test_a_registry_that_lies_is_refused(user, mock, answer, message):
    assert message in user.refusal(f"{mock(lambda r: is_layer(r) and answer(r)).host}/app:t")
    assert user.layers() == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_pull_leaves_nothing_that_the_next_would_use(user, mock, number):
    stalled, released = threading.Event(), threading.Event()

    def stall(request):
        if not is_layer(request) or stalled.is_set():
            return False
        request.answer(200, request.content()[:1000], length=len(request.content()))
        stalled.set()
        return released.wait(60)

    name = f"{mock(stall).host}/app:t"
    with user.popen("image", "pull", name) as first:
        assert stalled.wait(60)
        first.send_signal(number)
    released.set()
    assert first.returncode == -number
    assert user.layers() == user.names() == []
    user.pull(name)
    assert (user.stored("a"), user.leftovers()) == (["1"], [])


def test_pulls_at_once_fetch_a_layer_once_while_others_prune(user, mock):
    server = mock()
    name = f"{server.host}/app:t"
    lines = [("pull", name), ("prune",)] * 4
    children = [user.popen("image", "--quiet", *line) for line in lines]
    assert [child.wait() for child in children] == [0] * len(lines)
    digest = server.layout.layers_of("t")[0]["digest"]
    assert sum(path.endswith(digest) for path, _ in server.seen) == 1
    assert (user.names(), user.stored("a"), user.leftovers()) == ([name], ["1"], [])
