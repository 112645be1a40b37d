"""Ports inside, offered on the host's loopback."""

import asyncio
import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_sandbox import AsyncSandbox, Sandbox, SandboxError
from network.rig import Echo, serve

SERVER = """
import socket, sys, threading
host = sys.argv[1] if sys.argv[1:] else "127.0.0.1"
family = socket.AF_INET6 if ":" in host else socket.AF_INET
server = socket.create_server((host, 8000), family=family)
print("up", flush=True)
def echo(link):
    with link:
        link.sendall(b"ready\\n")
        while data := link.recv(65536):
            link.sendall(data)
        link.sendall(b"bye\\n")
while True:
    threading.Thread(target=echo, args=[server.accept()[0]]).start()
"""


def talk(address, data=b"hi\n"):
    host, port = address.split(":")
    with socket.create_connection((host, port)) as link:

        def send():
            link.sendall(data)
            link.shutdown(socket.SHUT_WR)

        threading.Thread(target=send).start()
        return link.makefile("rb").read()


def hangs_up(address):
    with socket.create_connection(address.split(":")) as link:
        return link.recv(1) == b""


def start_server(box, *args):
    up = threading.Event()
    box.exec(["python3", "-c", SERVER, *args], background=True, on_stdout=lambda _: up.set())
    assert up.wait(60)


def test_forward_carries_bytes_both_ways_until_the_sandbox_closes(backend):
    data = os.urandom(3_000_000)
    with Sandbox().open(profile="agent", **backend.keywords) as box:
        address = box.forward(8000)
        assert (hangs_up(address), box.forward(8000)) == (True, address)
        start_server(box)
        assert talk(address, data) == b"ready\n" + data + b"bye\n"
        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(talk, [address] * 300)) == {b"ready\nhi\nbye\n"}
        held = socket.create_connection(address.split(":"))
        assert held.recv(6) == b"ready\n"
    with held:
        assert held.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        talk(address)


def test_a_server_on_the_ipv6_loopback_is_found():
    if not socket.has_dualstack_ipv6():
        pytest.skip("the kernel has no IPv6")
    with Sandbox().open(profile="agent") as box:
        start_server(box, "::1")
        assert talk(box.forward(8000)) == b"ready\nhi\nbye\n"


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_publish_listens_on_loopback_alone_and_is_logged(request, who, user_dir):
    flags = ["--publish", "9000:8000", "--timeout", 120, "--audit-log", user_dir / "log"]
    command = request.getfixturevalue(who)
    with command.popen("run", *flags, "--code", SERVER, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"up\n"
            assert talk("127.0.0.1:9000") == b"ready\nhi\nbye\n"
            with pytest.raises(ConnectionRefusedError):
                talk("127.0.0.2:9000")
            second = command("run", "--publish", 9000, "--", "true")
        finally:
            run.terminate()
    assert second.returncode == 125 and "127.0.0.1:9000: Address already in use" in second.stderr
    entries = map(json.loads, (user_dir / "log").read_text().splitlines())
    published = [(e["port"], e["address"]) for e in entries if e["event"] == "publish"]
    assert published == [(8000, "127.0.0.1:9000")]


def test_a_published_port_never_leads_to_a_gateway(backend):
    with serve(Echo) as service:
        with Sandbox().open(
            profile="agent", gateways=[f"db={service.host}"], **backend.keywords
        ) as box:
            port = box.exec("echo ${GATEWAY_DB#*:}").stdout.strip()
            assert hangs_up(box.forward(int(port)))
            assert service.connections == 0
            # The control: the gateway does listen there.
            code = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(5))"
            assert box.exec(["python3", "-c", code]).stdout == "b'ready'\n"


def test_the_asyncio_twin():
    async def main():
        async with AsyncSandbox().open() as box:
            return await box.forward(8000, host_port=9001)

    assert asyncio.run(main()) == "127.0.0.1:9001"


def test_a_sandbox_on_the_hosts_network_is_refused():
    with (
        Sandbox().open(network="full") as box,
        pytest.raises(SandboxError, match="private loopback"),
    ):
        box.forward(8000)


@pytest.mark.parametrize("value", ["0", "70000", "a", "1:2:3", ":80", "80:", "0.0.0.0:80:80", "-1"])
def test_a_bad_value_is_refused(cli, value):
    done = cli("run", f"--publish={value}", "--", "true")
    assert done.returncode != 0 and "HOST_PORT:PORT" in done.stderr
