"""Programs that ignore the proxy variables: the sandbox's DNS, and the doors that it opens."""

import json
import shutil
import subprocess

import pytest

from network.rig import Echo, Web, output, python, serve, shell

TALK = """
import socket
def talk(host, port):
    try:
        with socket.create_connection((host, port)) as link:
            link.sendall(b"hi\\n")
            link.shutdown(socket.SHUT_WR)
            return link.makefile().read().split()
    except OSError as failure:
        return type(failure).__name__
"""
TALKED = "['ready', 'hi', 'bye']\n"


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_an_allowed_address_is_reached_and_no_other(request, who, backend, other):
    if who == "user_cli" and backend in ("docker", "podman"):
        pytest.skip("only root can reach the rig's engines")
    with serve(Echo) as server:
        code = f"{TALK}for port in {server.port}, {other.port}: print(talk('127.0.0.1', port))"
        flags = [*backend.flags, "--allow-host", server.host]
        result = python(request.getfixturevalue(who), code, *flags)
    assert output(result) == TALKED + "ConnectionRefusedError\n"
    assert other.connections == 0


def test_an_address_that_is_not_loopback(user_cli, user_dir):
    subprocess.run(["ip", "address", "replace", "192.0.2.7/32", "dev", "lo"], check=True)
    with serve(Echo, address="192.0.2.7") as server:
        code = f"{TALK}for host in '192.0.2.7', '192.0.2.8': print(talk(host, {server.port}))"
        result = python(user_cli, code, "--allow-host", f"192.0.2.7:{server.port}")
    assert output(result) == TALKED + "OSError\n"


def test_a_name_is_resolved_outside_only_once_it_is_connected_to(dns, backend, tmp_path):
    with serve(Echo) as server:
        code = f"""{TALK}
print(socket.gethostbyname("unused.good.test"))
for name in "a.good.test", "secret.other.test": print(talk(name, {server.port}))"""
        rules = ["--allow-host", f"*.good.test:{server.port}", "--allow-host", server.host]
        result = python(dns.cli, code, *backend.flags, *rules, "--audit-log", tmp_path / "log")
    assert output(result) == "127.64.0.1\n" + TALKED + "gaierror\n"
    assert {name for name, _ in dns.seen} == {"a.good.test"}
    assert any("--allow-host secret.other.test" in hint for hint in result["hints"])
    entries = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert [(e["decision"], e["target"]) for e in entries if e["event"] == "network"] == [
        ("allowed", f"a.good.test:{server.port}"),
        ("refused", "secret.other.test"),
    ]


def test_a_name_that_leads_to_a_special_address_is_refused_at_its_door_too(dns):
    with serve(Echo) as server:
        code = f"{TALK}print(talk('good.test', {server.port}) in ([], 'ConnectionResetError'))"
        result = python(dns.cli, code, "--allow-host", f"good.test:{server.port}")
    assert (output(result), server.connections) == ("True\n", 0)
    assert "special address" in result["hints"][0]


def test_the_tls_server_name_must_be_the_doors(dns, certificate):
    with serve(Web, certificate=certificate) as server:
        code = f"""import socket, ssl
for name in "other.test", "good.test":
    link = socket.create_connection(("127.0.0.1" if name == "other.test" else name, {server.port}))
    try:
        print(ssl._create_unverified_context().wrap_socket(link, server_hostname=name).version())
    except OSError:
        print("refused")"""
        rules = ["--allow-host", f"good.test:{server.port}", "--allow-host", server.host]
        assert output(python(dns.cli, code, *rules)) == "refused\nTLSv1.3\n"


def test_a_port_stays_the_programs_own_until_it_looks_the_name_up(cli):
    code = "import socket; socket.create_server(('0.0.0.0', 80)); print('bound')"
    assert output(python(cli, code, "--allow-host", "good.test")) == "bound\n"


def test_malformed_queries_and_endless_names_leave_the_resolver_working(dns):
    code = """
import os, socket
with socket.socket(type=socket.SOCK_DGRAM) as link:
    head = b"\\0\\1\\1\\0\\0\\1" + bytes(6)
    names = b"\\xc0\\x0c", b"\\3ab", b"\\1a" * 250
    for query in b"", b"x", os.urandom(900), *(head + name for name in names):
        link.sendto(query, ("127.0.0.1", 53))
found = 0
try:
    while True:
        socket.gethostbyname(f"n{found}.good.test")
        found += 1
except OSError:
    print(found, socket.gethostbyname("n0.good.test"))"""
    result = python(dns.cli, code, "--allow-host", "*.good.test:8443")
    assert output(result) == "479 127.64.0.1\n"
    assert "too many names" in result["hints"][0]
    assert dns.seen == []


CLIENTS = {
    "node": "env -u NODE_USE_ENV_PROXY node -e 'fetch(\"{url}\").then(r => console.log(r.status))'",
    "java": "echo 'class A {{ public static void main(String[] a) throws Exception {{"
    ' System.out.println(((java.net.HttpURLConnection) new java.net.URL("{url}")'
    ".openConnection()).getResponseCode()); }} }}' > A.java; java A.java",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients(dns, web, client):
    if not shutil.which(client, path="/usr/bin:/usr/local/bin"):
        pytest.skip(f"{client} is not installed")
    script = CLIENTS[client].format(url=f"http://good.test:{web.port}/")
    rules = ["--allow-host", f"good.test:{web.port}", "--allow-host", web.host]
    assert output(shell(dns.cli, script, *rules)) == "200\n"
