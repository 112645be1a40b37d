"""Who may call the server: the token, Origin, Host and TLS."""

import base64
import re
import shutil
import ssl
import subprocess

import pytest

from helpers import PYTHON, ROOT, needs_root
from serve.server import Server

GUARDED = [
    ("POST", "/v1/run"),
    ("GET", "/v1/profiles"),
    ("GET", "/v1/runs"),
    ("POST", "/v1/chaos"),
    ("POST", "/v1/latency"),
    ("GET", "/metrics"),
    ("POST", "/run_code"),
    ("POST", "/sandboxes"),
    ("GET", "/v2/sandboxes"),
    ("DELETE", "/sandboxes/any"),
    ("GET", "/files?path=x"),
    ("POST", "/process.Process/List"),
    ("POST", "/execute"),
    ("GET", "/no-such-path"),
]


def profiles_status(server, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.call("GET", "/v1/profiles", headers=named).status


def test_the_link_carries_a_new_token_that_e2b_clients_accept(server, serve):
    assert re.fullmatch(r"e2b_[0-9a-f]{40}", server.token)
    assert serve().token != server.token


@pytest.mark.parametrize(("method", "path"), GUARDED)
def test_a_missing_or_wrong_token_gets_401(server, method, path):
    for token in [None, "Bearer ", f"Bearer {server.token[:-1]}", f"Bearer {server.token}0"]:
        assert server.call(method, path, headers={"Authorization": token}).status == 401


def test_the_token_passes_in_each_of_its_forms(server):
    basic = base64.b64encode(f"anyone:{server.token}".encode()).decode()
    assert profiles_status(server, Authorization=f"bearer {server.token}") == 200
    assert profiles_status(server, Authorization=f"Basic {basic}") == 200
    assert profiles_status(server, Authorization=None, X_API_Key=server.token) == 200
    assert profiles_status(server, Authorization="Basic YTpi") == 401


@pytest.mark.parametrize("path", ["/", "/app.js", "/openapi.json", "/healthz"])
def test_the_page_and_the_probe_need_no_token_and_hold_none(server, path):
    answer = server.call("GET", path, headers={"Authorization": None})
    assert answer.status == 200
    assert server.token.encode() not in answer.body


def test_a_foreign_origin_gets_403_even_with_the_token(server):
    assert profiles_status(server, Origin=server.url) == 200
    for origin in ["http://other.example", "null", "http://127.0.0.1:1", f"{server.url}.example"]:
        assert profiles_status(server, Origin=origin) == 403


def test_a_foreign_host_gets_403_even_with_the_token(server):
    for host in [f"localhost:{server.port}", "LOCALHOST", "[::1]:80"]:
        assert profiles_status(server, Host=host) == 200
    for host in ["other.example", "localhost.example", "127.0.0.1.example", "192.0.2.1", ""]:
        assert profiles_status(server, Host=host) == 403
    assert server.call("GET", "/", headers={"Host": "other.example"}).status == 403


def test_server_name_admits_that_host_alone(serve):
    server = serve("--server-name", "sandbox.example")
    assert profiles_status(server, Host="sandbox.example", Origin="https://sandbox.example") == 200
    assert profiles_status(server, Host="other.example") == 403


IN_A_NETWORK_OF_ITS_OWN = """
import fcntl, socket, struct, sys
from serve.server import Server

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
with Server(*sys.argv[1:], "--listen", "0.0.0.0:0") as server:
    for host in ["workers.default.svc", "192.0.2.1:8750", "other.example"]:
        print(server.call("GET", "/v1/profiles", headers={"Host": host}).status)
"""


@needs_root
@pytest.mark.parametrize(
    ("flags", "other"), [([], "200"), (["--server-name", "workers.default.svc"], "403")]
)
def test_on_a_network_any_host_passes_unless_names_are_given(cli, flags, other):
    argv = ["unshare", "--net", PYTHON, "-c", IN_A_NETWORK_OF_ITS_OWN, *cli.line("serve", *flags)]
    done = subprocess.run(argv, cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.stdout.split() == ["200", "200", other], done.stderr
    assert "without TLS" in done.stderr


def test_a_token_file_is_used_and_its_token_is_not_printed(serve, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfa-token-of-my-own\r\n")
    server = serve("--token-file", tmp_path / "token", token="a-token-of-my-own")
    assert profiles_status(server) == 200
    assert "a-token-of-my-own" not in server.banner


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "empty"), (b"\n", "empty"), (b"two\nlines\n", "one word"), (None, "No such file")],
)
def test_an_unusable_token_file_stops_the_start(cli, tmp_path, content, words):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    done = cli("serve", "--listen", "127.0.0.1:0", "--token-file", tmp_path / "token", timeout=60)
    assert done.returncode == 1
    assert words in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--listen", "8750:x"],
        ["--listen", "127.0.0.1:70000"],
        ["--jobs", "0"],
        ["--max-body", "lots"],
        ["--tls-cert", "alone.pem"],
        ["--no-such-flag"],
    ],
)
def test_a_bad_flag_is_a_usage_error_that_names_it(cli, flags):
    done = cli("serve", *flags, timeout=60)
    assert done.returncode == 2
    assert flags[0] in done.stderr


def test_a_port_in_use_is_a_clear_failure(cli, server):
    done = cli("serve", "--listen", f"127.0.0.1:{server.port}", timeout=60)
    assert done.returncode == 1
    assert "--listen" in done.stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls(serve, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=cert)
    server = serve("--tls-cert", cert, "--tls-key", key, tls=trust)
    assert server.url.startswith("https://")
    assert server.run(code="print(1)")["stdout"] == "1\n"


def test_a_sandbox_cannot_reach_the_server(server, serve):
    def connect(target):
        code = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {target.port})))"
        return target.run(code=code)["stdout"]

    assert connect(serve("--profile", "subprocess")) == "0\n"
    assert int(connect(server)) != 0


def test_an_unprivileged_user_can_serve(user_cli):
    with Server(*user_cli.line("serve"), **user_cli.options) as server:
        assert server.run(code="print(1)")["stdout"] == "1\n"
