"""Gateways, and the keys that stay outside."""

import json
import os
import socketserver
import threading

import pytest

from helpers import wait_until
from network.rig import Echo, UnixServer, Web, output, python, running, serve, shell

KEY = "sk-3f9a1c77e2"
HEADER = ["--gateway-header", "api=Authorization: Bearer ${API_KEY}"]
STATUS = "curl -s -o /dev/null -w '%{http_code} '"


def call(cli, url, script, *flags, **env):
    env = {**os.environ, "API_KEY": KEY, **env}
    return shell(cli, script, "--gateway", f"api={url}", *HEADER, *flags, env=env)


def test_a_unix_socket_appears_as_a_port(cli, tmp_path):
    code = """import os, socket
link = socket.create_connection(os.environ["GATEWAY_DB"].split(":"))
print(link.recv(6), "http_proxy" in os.environ)"""
    with running(UnixServer(str(tmp_path / "s"), Echo)):
        result = python(cli, code, "--gateway", f"db=unix:{tmp_path}/s")
    assert output(result) == "b'ready\\n' False\n"


def test_what_a_program_sends_just_before_it_exits_arrives(cli):
    class Sink(socketserver.StreamRequestHandler):
        def handle(self):
            self.server.seen.append(len(self.rfile.read()))

    code = """import os, socket
socket.create_connection(os.environ["GATEWAY_LOG"].split(":")).sendall(bytes(2_000_000))
os._exit(0)"""
    with serve(Sink) as server:
        output(python(cli, code, "--gateway", f"log={server.host}"))
        assert wait_until(lambda: server.seen, "the connection's end") == [2_000_000]


def test_a_gateway_that_is_down_is_named_in_a_hint(cli, tmp_path):
    result = shell(cli, "curl -s $GATEWAY_DB", "--gateway", f"db={tmp_path}/absent")
    assert "cannot connect to gateway db: No such file" in result["hints"][0]


def test_the_program_uses_the_key_and_never_holds_it(cli, certificate, tmp_path):
    script = """echo $GATEWAY_API
        curl -s -H 'authorization: mine' -H 'Host: other.test' -H 'X-Forwarded-Host: other.test' \
            -H 'X-Kept: yes' -d abc "$GATEWAY_API/chat?q=1"
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true"""
    log = tmp_path / "log"
    with serve(Web, certificate=certificate) as server:
        url = f"https://{server.host}/v1"
        result = call(cli, url, script, "--audit-log", log, SSL_CERT_FILE=str(certificate))
    assert output(result).startswith('http://127.0.0.1:31281/v1\n{"bytes": 3')
    [(method, path, headers)] = server.seen
    assert (method, path, headers["Host"]) == ("POST", "/v1/chat?q=1", server.host)
    assert headers.get_all("Authorization") == [f"Bearer {KEY}"]
    assert (headers["X-Kept"], headers["X-Forwarded-Host"]) == ("yes", None)
    assert KEY not in json.dumps(result) + log.read_text()
    assert '"request":"POST /v1/chat"' in log.read_text()


def test_the_key_is_not_sent_to_a_server_that_fails_verification(cli, certificate):
    with serve(Web, certificate=certificate) as server:
        result = call(cli, f"https://{server.host}", "curl -s -w '%{http_code}' $GATEWAY_API")
    assert "certificate" in output(result) and output(result).endswith("502")
    assert server.seen == []


def test_the_key_goes_nowhere_but_beneath_the_gateways_url(cli, other):
    class Redirecting(Web):
        def respond(self, body):
            self.answer(307, Location=other.url)

    script = f"""{STATUS} $GATEWAY_API/moved
        {STATUS} --path-as-is $GATEWAY_API/../admin
        {STATUS} ${{GATEWAY_API}}0
        {STATUS} -X TRACE $GATEWAY_API
        {STATUS} --proxy $GATEWAY_API {other.url}/v1"""
    with serve(Redirecting) as server:
        result = call(cli, f"{server.url}/v1", script)
    assert output(result) == "307 403 403 403 403 "
    assert [path for _, path, _ in server.seen] == ["/v1/moved"]
    assert other.connections == 0


def test_every_kind_of_request_passes(cli, web):
    script = f"""seq 400000 > data; sha256sum < data | cut -c-64
        curl -s -T data $GATEWAY_API/; echo; curl -s -T - $GATEWAY_API/ < data; echo
        {STATUS} -I $GATEWAY_API; {STATUS} -X DELETE $GATEWAY_API; {STATUS} -0 -d '' $GATEWAY_API"""
    digest, sized, chunked, statuses = output(call(cli, web.url, script)).splitlines()
    assert json.loads(sized)["sha256"] == json.loads(chunked)["sha256"] == digest
    assert statuses == "200 200 200 "
    assert [method for method, _, _ in web.seen] == ["PUT", "PUT", "HEAD", "DELETE", "POST"]


@pytest.mark.parametrize(("ending", "curl_status"), [(b"0\r\n\r\n", 0), (b"", 18)])
def test_a_response_streams_and_shows_whether_it_is_whole(cli, ending, curl_status):
    first_was_read = threading.Event()

    class Events(Web):
        def respond(self, body):
            if self.path == "/read":
                first_was_read.set()
                return self.answer(204)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
            first_was_read.wait()
            self.wfile.write(b"4\r\ntwo\n\r\n" + ending)
            self.close_connection = True

    script = "(curl -sN $GATEWAY_API; echo $?) | (read first; curl -s $GATEWAY_API/read; cat)"
    with serve(Events) as server:
        assert output(call(cli, server.url, script)) == f"two\n{curl_status}\n"


def test_gateways_work_beside_a_rule_that_sends_loopback_to_the_proxy(cli, web, other):
    script = f"for m in -s -p; do {STATUS} $m $GATEWAY_API; {STATUS} $m $GATEWAY_RAW; done"
    flags = ["--allow-host", other.host, "--gateway", f"raw={web.host}"]
    assert output(call(cli, web.url, script, *flags)) == "200 " * 4
    assert [headers["Authorization"] for _, _, headers in web.seen] == [f"Bearer {KEY}", None] * 2


@pytest.mark.parametrize(
    ("gateway", "header", "message"),
    [
        ("api=http://127.0.0.1:1", "api=A: ${UNSET_KEY}", "UNSET_KEY"),
        ("api=http://127.0.0.1:1", "api=A: ${TWO_LINES}", "one line"),
        ("api=http://127.0.0.1:1", f"api=A {KEY}", "Name: value"),
        ("api=http://127.0.0.1:1", f"Authorization: {KEY}==", "NAME of a --gateway"),
        ("api=127.0.0.1:1", f"api=A: {KEY}", "URL"),
        (f"api=https://me:{KEY}@127.0.0.1:1", "api=A: b", "--gateway-header"),
        ("api=127.0.0.1", "api=A: b", "HOST:PORT"),
    ],
)
def test_a_bad_gateway_refuses_the_run_without_showing_the_key(
    cli, tmp_path, gateway, header, message
):
    env = {**os.environ, "TWO_LINES": f"{KEY}\nB: c"}
    flags = ["--gateway", gateway, "--gateway-header", header, "--audit-log", tmp_path / "log"]
    done = cli("run", *flags, "--code", "print('ran')", env=env)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr
    assert KEY not in done.stderr + (tmp_path / "log").read_text()
