"""Talking to the rig's engines, and small servers for them to talk to."""

import contextlib
import json
import os
import socketserver
import subprocess
import threading
import uuid

import pytest

IMAGE = os.environ.get("ASB_TEST_IMAGE")

# Outside the rig these tests would fill and sweep somebody's real engine.
in_rig = pytest.mark.skipif(
    "ASB_TOOL_ROOT" not in os.environ, reason="needs the rig: ./dev test engines docker"
)
both_engines = pytest.mark.parametrize("engine", ["docker", "podman"])


def call(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def unique():
    return f"t{uuid.uuid4().hex[:12]}"


def containers(engine, session, *flags):
    label = f"label=agent-sandbox.session={session}"
    return call(engine, "ps", "--quiet", "--filter", label, *flags).split()


def inspect(engine, name):
    return json.loads(call(engine, "inspect", name))[0]


def derive_image(*changes):
    """The test image with some Dockerfile instructions on top."""
    name = unique()
    call("docker", "create", "--name", name, IMAGE)
    call("docker", "commit", *(f"--change={change}" for change in changes), name, name)
    call("docker", "rm", name)
    return name


@contextlib.contextmanager
def sleeping(cli, *flags, sleep="sleep 600"):
    """A `run` whose program has started and will not end."""
    script = f"echo up; exec {sleep}"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with cli.popen("run", "--timeout", 600, *flags, "--", "sh", "-c", script, **pipes) as process:
        try:
            assert process.stdout.readline() == b"up\n", process.stderr.read()
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(address, handler):
    """Yields the port of a threaded TCP server."""
    with socketserver.ThreadingTCPServer((address, 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello")


def greeting_from(address, port):
    """A program that prints what a Greeter says."""
    return f"import socket; print(socket.create_connection(('{address}', {port}), 20).recv(9))"


def assert_refused(done, *phrases):
    assert done.returncode == 125, done.stderr
    (line,) = (x for x in done.stderr.splitlines() if x.startswith("agent-sandbox: error: "))
    for phrase in phrases:
        assert phrase in line
