"""Starts `agent-sandbox serve` on a free loopback port, and calls it."""

import http.client
import json
import os
import re
import socket
import subprocess
import uuid
from typing import NamedTuple

LINK = re.compile(r"(https?)://(\S+):(\d+)/(?:#token=(\S+))?")


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """A context manager. On the way out it checks that SIGTERM ends the server cleanly."""

    def __init__(self, *line, token=None, tls=None, **options):
        self.session = f"serve-{uuid.uuid4().hex[:8]}"
        flags = ["--session", self.session]
        if "--listen" not in line:
            flags += ["--listen", "127.0.0.1:0"]
        argv = [*map(str, line), *flags]
        self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **options)
        self.banner = self.process.stdout.readline()
        link = LINK.search(self.banner)
        assert link, f"no link in {self.banner!r}"
        self.port, self.token, self.tls = int(link[3]), link[4] or token, tls
        self.url = f"{link[1]}://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        was_stopped = self.process.returncode is not None
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()
        assert failure or was_stopped or status == 0, f"the server ended with {status}"

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=90, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=90)

    def send(self, method, path, body=None, headers=None, connection=None):
        """Send a request and return its connection. A header set to None is left out."""
        if isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        connection = connection or self.connect()
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection

    def call(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            return answer_of(connection)
        finally:
            connection.close()

    def run(self, **job):
        answer = self.call("POST", "/v1/run", job)
        assert answer.status == 200, answer.body
        return answer.json

    def start_command(self, box, argv):
        """Start a command in an E2B sandbox, and return the connection that streams its events."""
        message = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}}).encode()
        headers = {**keys_of(box), "Content-Type": "application/connect+json"}
        envelope = b"\0" + len(message).to_bytes(4, "big") + message
        return self.send("POST", "/process.Process/Start", envelope, headers)

    def metric(self, name):
        text = self.call("GET", "/metrics").body.decode()
        return float(re.search(rf"^agent_sandbox_{re.escape(name)} (\S+)$", text, re.M)[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


def without_e2b_settings():
    """The environment, less whatever could point a client beyond the test's own server."""
    return {key: value for key, value in os.environ.items() if not key.startswith("E2B_")}


def keys_of(box):
    """The headers with which an E2B client calls into one sandbox."""
    return {
        "Authorization": None,
        "E2b-Sandbox-Id": box["sandboxID"],
        "X-Access-Token": box["envdAccessToken"],
    }


def answer_of(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())
