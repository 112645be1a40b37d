"""A running `agent-sandbox serve`, and a client light enough to share its CPUs."""

import contextlib
import json
import re
import socket
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple, Optional

from harness import BINARY


class Service(NamedTuple):
    pid: int
    port: int
    token: str


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[Service]:
    argv = [BINARY, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            link = re.search(r":(\d+)/#token=(\S+)", process.stdout.readline())
            assert link, "the server did not start"
            yield Service(process.pid, int(link[1]), link[2])
        finally:
            process.terminate()
    assert process.returncode == 0, f"the server ended with {process.returncode}"


class Client:
    """One kept-alive connection. It reads only answers that state their length."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.socket = socket.create_connection(("127.0.0.1", service.port), timeout=120)
        self.reader = self.socket.makefile("rb")

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def request(self, line: str, body: bytes = b"", key: Optional[str] = None) -> bytes:
        """The bytes of a request, where `line` is such as "POST /v1/run"."""
        proof = f"X-Access-Token: {key}" if key else f"Authorization: Bearer {self.service.token}"
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\n{proof}\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n".encode() + body

    def receive(self) -> tuple[int, bytes]:
        status, length = int(self.reader.readline().split()[1]), 0
        while header := self.reader.readline().strip():
            if header.lower().startswith(b"content-length:"):
                length = int(header.split(b":")[1])
        return status, self.reader.read(length)

    def call(self, line: str, body: bytes = b"", key: Optional[str] = None) -> tuple[int, bytes]:
        self.socket.sendall(self.request(line, body, key))
        return self.receive()

    def post(self, path: str, value: object) -> tuple[int, Any]:
        status, body = self.call(f"POST {path}", json.dumps(value).encode())
        return status, json.loads(body)
