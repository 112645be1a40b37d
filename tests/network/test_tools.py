"""Real clients through the proxy. The engine rigs run this file on their back ends too."""

import os

import pytest

from network.index import make_index
from network.rig import Echo, files_of, output, python, serve, shell


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_index(tmp_path_factory.mktemp("index"))


def test_pip_and_git_reach_the_allowed_server_and_no_other(cli, backend, root, other):
    with serve(files_of(root)) as index:
        script = f"""set -e
            echo greeter > requirements.txt
            pip install -q -r requirements.txt && greet
            git clone -q {index.url}/repo.git && cat repo/README
            git clone -q {other.url}/repo.git second || echo refused
            no_proxy='*' git clone -q {other.url}/repo.git third || echo unreachable"""
        env = f"PIP_INDEX_URL={index.url}/simple"
        result = shell(cli, script, *backend.flags, "--allow-host", index.host, "--env", env)
    assert output(result) == "hello 42\ncloned\nrefused\nunreachable\n"
    assert other.connections == 0
    assert result["limits_hit"] == ["network"]
    assert any(f"--allow-host {other.host}" in hint for hint in result["hints"])


def test_a_second_run_with_the_same_packages_needs_no_server(cli, backend, root, tmp_path):
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    with serve(files_of(root)) as index:
        env["PIP_INDEX_URL"] = f"{index.url}/simple"
        first = shell(cli, "greet", *backend.flags, "--with", "greeter,plain", env=env)
    script = "greet; touch /packages/planted || echo read-only; echo proxy=$https_proxy"
    second = shell(cli, script, *backend.flags, "--with", "plain,greeter", env=env)
    assert output(first) == "hello 42\n"
    assert output(second) == "hello 42\nread-only\nproxy=\n"


def test_a_gateway_carries_bytes_both_ways_and_each_end_apart(cli, backend):
    code = """
import os, socket, threading
host, port = os.environ["GATEWAY_MY_DB"].split(":")
link, data = socket.create_connection((host, port)), os.urandom(3_000_000)
threading.Thread(target=lambda: (link.sendall(data), link.shutdown(socket.SHUT_WR))).start()
print(link.makefile("rb").read() == b"ready\\n" + data + b"bye\\n")
"""
    with serve(Echo) as server:
        result = python(cli, code, *backend.flags, "--gateway", f"my-db={server.host}")
    assert output(result) == "True\n"
