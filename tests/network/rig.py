"""A private network for tests of the proxy, and the servers that they start in it."""

import contextlib
import ctypes
import hashlib
import http.server
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading

import pytest

CLONE_NEWNET = 0x40000000

# What the caller's environment could otherwise tell the product about the real network.
ROUTING_VARIABLES = ("_proxy", "pip_", "ssl_cert_", "curl_ca_", "agent_sandbox_index")


@pytest.fixture(scope="module", autouse=True)
def private_network():
    """Move this thread, with all that it starts, to a network that has loopback alone."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home, pytest.MonkeyPatch.context() as patch:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            for name in list(os.environ):
                if any(part in name.lower() for part in ROUTING_VARIABLES):
                    patch.delenv(name)
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


class Recording:
    """Counts connections, so that a test can show that a server saw nothing."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256
    connections = 0

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def handle_error(self, request, address):
        pass  # Clients are cut off on purpose here.


class TcpServer(Recording, socketserver.ThreadingTCPServer):
    @property
    def port(self):
        return self.server_address[1]

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.host}"


class UnixServer(Recording, socketserver.ThreadingUnixStreamServer):
    pass


@contextlib.contextmanager
def running(server):
    server.seen = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def serve(handler, port=0, certificate=None, address="127.0.0.1"):
    server = TcpServer((address, port), handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    return running(server)


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, as a database would, then echoes until the client has finished."""

    def handle(self):
        self.request.sendall(b"ready\n")
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


class Web(http.server.BaseHTTPRequestHandler):
    """Records each request, and answers with the size and hash of its body."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def respond(self, body):
        summary = {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
        self.answer(200, json.dumps(summary).encode())

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        self.respond(self.read_body())

    do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_GET


def files_of(folder):
    """A handler that serves a folder."""

    class Files(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=str(folder))

        def log_message(self, *args):
            self.server.seen.append(self.path)

    return Files


class Dns(socketserver.BaseRequestHandler):
    """Records each question. A name is 127.0.0.1 the first time, and then 127.0.0.2."""

    def handle(self):
        query, sock = self.request
        at, labels = 12, []
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        question = (".".join(labels), query[at + 2])
        record = b""
        if question[1] == 1:
            address = socket.inet_aton("127.0.0.2" if question in self.server.seen else "127.0.0.1")
            record = struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + address
        self.server.seen.append(question)
        header = query[:2] + struct.pack(">HHHHH", 0x8180, 1, bool(record), 0, 0)
        sock.sendto(header + query[12 : at + 5] + record, self.client_address)


def with_mounts(cli, script, **options):
    """The command, in a mount namespace of its own that `script` prepares."""
    return type(cli)(
        "unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *cli.argv, **options
    )


@pytest.fixture
def dns(cli, tmp_path):
    """A resolver, whose `cli` is the command with no other source of names."""
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: dns\n")
    script = f'for f in resolv.conf nsswitch.conf; do mount --bind "{tmp_path}/$f" /etc/$f; done'
    script += "; [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd"
    with running(socketserver.UDPServer(("127.0.0.1", 53), Dns)) as server:
        server.cli = with_mounts(cli, script)
        yield server


@pytest.fixture
def web():
    with serve(Web) as server:
        yield server


@pytest.fixture
def other():
    """A second server, which no rule names."""
    with serve(Web) as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Self-signed, for 127.0.0.1, good.test and other.test. Its key lies beside it."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    names = "subjectAltName=IP:127.0.0.1,DNS:good.test,DNS:other.test"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    files = ["-addext", names, "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return path


def agent(cli, *flags, **options):
    """The result of a run under `agent`. The exit status shows a sanitizer's last words."""
    done = cli("run", "--json", "--profile", "agent", "--timeout", "120", *flags, **options)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == result["exit_code"], done.stderr
    return result


def shell(cli, script, *flags, **options):
    return agent(cli, *flags, "--language", "sh", "--code", script, **options)


def python(cli, code, *flags, **options):
    return agent(cli, *flags, "--code", code, **options)


def output(result):
    """The standard output of a run that must have succeeded."""
    assert result["status"] == "ok", result
    return result["stdout"]
