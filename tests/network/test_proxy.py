"""The allow-list proxy, from a program's side."""

import base64
import hashlib
import json
import os
import select
import shutil
import socket
import threading

import pytest

from network.index import add_npm_package
from network.rig import Echo, Web, files_of, output, python, serve, shell

# Sends raw bytes to the proxy and returns all that comes back.
ASK = """
import os, socket
def proxy():
    return socket.create_connection(os.environ["http_proxy"][len("http://"):].split(":"))
def ask(request):
    with proxy() as link:
        link.sendall(request.encode())
        return link.makefile().read()
"""


def test_a_run_that_allows_no_host_has_no_proxy(cli):
    script = "env | grep -ci proxy; tail -n +2 /proc/net/tcp | wc -l"
    assert output(shell(cli, script)) == "0\n0\n"
    assert output(shell(cli, script, "--allow-host", "good.test")) == "7\n1\n"


def test_a_refusal_names_the_missing_rule(cli, web, other):
    script = f"curl -s -w '%{{http_code}}' {other.url}; curl -sp {other.url}; echo \" $?\""
    result = shell(cli, script, "--allow-host", web.host)
    reason = f"no rule allows {other.host}; it needs --allow-host {other.host}"
    assert output(result) == f"agent-sandbox: {reason}\n403 56\n"
    assert result["limits_hit"] == ["network"]
    assert result["hints"] == [f"A connection was refused: {reason}."]
    assert other.connections == 0

    control = shell(cli, script, "--allow-host", other.host)
    assert output(control).endswith(" 0\n")
    assert (control["limits_hit"], other.connections) == ([], 2)


def test_a_server_that_is_down_is_not_a_limit(cli):
    with serve(Web) as gone:
        pass
    result = shell(cli, f"curl -s -w '%{{http_code}}' {gone.url}", "--allow-host", gone.host)
    assert output(result).endswith("Connection refused\n502")
    assert result["limits_hit"] == []


def test_it_needs_no_root(user_cli, web):
    assert '"bytes": 0' in output(shell(user_cli, f"curl -s {web.url}", "--allow-host", web.host))


@pytest.mark.parametrize("framing", ["", "-H 'Transfer-Encoding: chunked'"])
def test_an_upload_arrives_whole(cli, web, framing):
    script = f"seq 500000 > data; sha256sum < data; curl -s {framing} -T data {web.url}/up"
    digest, answer = output(shell(cli, script, "--allow-host", web.host)).splitlines()
    assert json.loads(answer)["sha256"] == digest.split()[0]


def test_a_download_arrives_whole_at_a_slow_reader(cli, tmp_path):
    data = os.urandom(8_000_000)
    (tmp_path / "big").write_bytes(data)
    with serve(files_of(tmp_path)) as server:
        script = f"for mode in -s -sp; do curl $mode {server.url}/big | (sleep .2; sha256sum); done"
        result = shell(cli, script, "--allow-host", server.host)
    assert output(result) == f"{hashlib.sha256(data).hexdigest()}  -\n" * 2


def test_the_server_sees_one_request_for_the_host_that_was_checked(cli, web):
    request = (
        f"GET http://other.test@0x7f.1:{web.port}/a HTTP/1.1\r\nHost: other.test\r\n"
        "Proxy-Authorization: x\r\nX-Kept: yes\r\n\r\nGET /b HTTP/1.1\r\nHost: other.test\r\n\r\n"
    )
    answer = output(python(cli, f"{ASK}print(ask({request!r}))", "--allow-host", web.host))
    assert answer.count("HTTP/1.1 200") == 1 and "Connection: close" in answer
    [(_, path, headers)] = web.seen
    assert (path, dict(headers)) == (
        "/a",
        {"Host": web.host, "X-Kept": "yes", "Connection": "close"},
    )


def test_a_malformed_request_is_answered_and_the_proxy_goes_on(cli, web):
    requests = [
        "hello\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        f"GET {web.url}/{'a' * 40000}",
        f"PUT {web.url}/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        f"GET {web.url} HTTP/1.1\r\n\r\n",
    ]
    code = f"{ASK}print(*(ask(request).split()[1] for request in {requests!r}))"
    assert output(python(cli, code, "--allow-host", web.host)) == "400 400 431 400 200\n"


def test_only_an_allowed_name_is_resolved_and_only_once(dns, web):
    script = f"""curl -s -o /dev/null -w '%{{http_code}} ' http://secret.other.test:{web.port}
        curl -s -o /dev/null -w '%{{http_code}} ' http://WWW.good.test.:{web.port}
        getent hosts direct.other.test || echo unresolved"""
    rules = ["--allow-host", f"*.good.test:{web.port}", "--allow-host", web.host]
    assert output(shell(dns.cli, script, *rules)) == "403 200 unresolved\n"
    assert sorted(dns.seen) == [("www.good.test", 1), ("www.good.test", 28)]


def test_the_tls_server_name_must_be_the_connect_host(dns, certificate):
    with serve(Web, 443, certificate) as server:
        flags = ["--allow-host", "good.test,127.0.0.1", "--file-in", f"{certificate}:ca.pem"]
        script = """curl -s --cacert ca.pem -o /dev/null -w '%{http_code} ' https://good.test/honest
            curl -s --cacert ca.pem --connect-to ::127.0.0.1: https://other.test/fronted; echo $?
            curl -sp http://127.0.0.1:443/plain >/dev/null || echo refused"""
        result = shell(dns.cli, script, *flags)
    assert output(result) == "200 35\nrefused\n"
    assert [path for _, path, _ in server.seen] == ["/honest"]
    assert "server name other.test differs" in result["hints"][0]
    assert "valid TLS hello" in result["hints"][1]


def test_requests_works_over_tls(cli, certificate):
    pytest.importorskip("requests")
    with serve(Web, certificate=certificate) as server:
        code = f"""import requests
session = requests.Session()
for body in (b"a", b"bc"):
    print(session.post("https://{server.host}", body, verify="ca.pem").json()["bytes"])"""
        result = python(
            cli, code, "--allow-host", server.host, "--file-in", f"{certificate}:ca.pem"
        )
    assert (output(result), server.connections) == ("1\n2\n", 1)


@pytest.mark.skipif(not shutil.which("npm", path="/usr/local/bin:/usr/bin"), reason="needs npm")
def test_npm_installs(cli, tmp_path):
    with serve(files_of(tmp_path)) as server:
        add_npm_package(tmp_path, server.url)
        script = f"""npm install --silent --no-audit --registry {server.url} seven &&
            node -p 'require("seven")'"""
        assert output(shell(cli, script, "--allow-host", server.host)) == "7\n"


def test_the_programs_own_servers_stay_its_own(cli):
    code = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in ("localhost", "127.0.0.1"):
    print(urllib.request.urlopen(f"http://{host}:{server.server_port}").status)
"""
    assert output(python(cli, code, "--allow-host", "good.test")) == "200\n200\n"


def test_connections_past_the_limit_wait_their_turn(cli):
    code = f"""{ASK}
import select
links = [proxy() for _ in range(65)]
for link in links:
    link.sendall(f"CONNECT {{os.environ['TARGET']}} HTTP/1.1\\r\\n\\r\\n".encode())
print(sum(link.recv(12).endswith(b"200") for link in links[:64]))
print(select.select(links[64:], [], [], 0.2)[0])
links[0].close()
print(links[64].recv(12))
"""
    with serve(Echo) as server:
        result = python(cli, code, "--allow-host", server.host, "--env", f"TARGET={server.host}")
    assert output(result) == "64\n[]\nb'HTTP/1.1 200'\n"


def test_a_run_ends_while_its_server_and_resolver_are_silent(dns):
    release = threading.Event()
    dns.RequestHandlerClass = lambda *args: release.wait()

    class Silent(Web):
        def respond(self, body):
            release.wait()

    with serve(Silent) as server:
        script = (
            f"curl -s {server.url} & curl -sp {server.url} & curl -s $GATEWAY_A & curl -s good.test"
        )
        flags = ["--allow-host", f"{server.host},good.test", "--gateway", f"a={server.url}"]
        try:
            result = shell(dns.cli, script, *flags, "--timeout", "0.5")
        finally:
            release.set()
    assert result["status"] == "timed_out"


class Upstream(Web):
    """An operator's proxy, which answers plain requests itself."""

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, self.headers))
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {server: self.connection, self.connection: server}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[source].sendall(data)
        self.close_connection = True


@pytest.mark.parametrize(("mode", "method"), [("-sf", "GET"), ("-sfp", "CONNECT")])
def test_the_operators_proxy_is_honoured(dns, web, mode, method):
    with serve(Upstream) as upstream:
        url = f"http://me:p%40ss@{upstream.host}"
        env = {**os.environ, "http_proxy": url, "https_proxy": url, "no_proxy": "near.good.test"}
        script = f"""set -e; env; for host in far.good.test near.good.test; do
            curl {mode} http://$host:{web.port}/; done; ! curl {mode} http://other.test/"""
        rules = f"*.good.test:{web.port},{web.host}"
        assert "p%40ss" not in output(shell(dns.cli, script, "--allow-host", rules, env=env))
    [(seen_method, target, headers)] = upstream.seen
    assert (seen_method, f"far.good.test:{web.port}" in target) == (method, True)
    assert headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert web.seen[-1][2]["Host"] == f"near.good.test:{web.port}"


@pytest.mark.parametrize(("user", "answers"), [("me:hidden@", "403 403 403"), ("", "200 501 501")])
def test_no_echo_is_asked_of_a_proxy_that_has_credentials(dns, user, answers):
    tail = " http://good.test/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n"
    code = f"{ASK}print(*(ask(m + {tail!r}).split()[1] for m in ['TRACE', 'TRACK', 'trace']))"
    with serve(Upstream) as upstream:
        env = {**os.environ, "http_proxy": f"http://{user}{upstream.host}"}
        result = python(
            dns.cli, code, "--allow-host", "good.test,127.0.0.1:80,127.0.0.2:80", env=env
        )
    assert output(result) == answers + "\n"
    assert upstream.connections == (0 if user else 3)


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        (["--allow-host", "https://good.test"], {}, "without a scheme"),
        (["--allow-host", "good.test", "--network", "full"], {}, "network is open"),
        (["--gateway", "a=127.0.0.1:1", "--network", "full"], {}, "no other network"),
        (
            ["--allow-host", "good.test"],
            {"https_proxy": "socks5://me:hidden@proxy.test"},
            "https_proxy",
        ),
    ],
)
def test_a_bad_setting_refuses_the_run(cli, flags, env, message):
    done = cli("run", *flags, "--code", "print('ran')", env={**os.environ, **env})
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr and "hidden" not in done.stderr
