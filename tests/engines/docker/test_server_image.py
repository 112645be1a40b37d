"""The server's image in a default `docker run`, which forbids namespaces."""

import json
import os
import re
import subprocess

import pytest

import doc_examples
from engines import server_image
from helpers import wait_until


def docker(*args, **options):
    return subprocess.run(["docker", *args], text=True, capture_output=True, **options)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    if "ASB_SERVER_ROOT" not in os.environ:
        pytest.skip("needs the test engine: ./dev test engines docker")
    path = server_image.build(tmp_path_factory.mktemp("image"))
    docker("load", "--input", path, check=True)
    return path


def run_inside(*args):
    return docker("run", "--rm", server_image.TAG, "run", *args)


def test_native_is_refused_there_and_names_the_way_on(archive):
    done = run_inside("--code", "print(4)")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--backend landlock" in done.stderr


def test_landlock_runs_there_without_root(archive):
    code = "import os; print(os.getuid()); os.listdir('/etc')"
    result = json.loads(run_inside("--backend", "landlock", "--json", "--code", code).stdout)
    assert result["stdout"] == "10001\n" and "PermissionError" in result["stderr"], result


def test_the_documented_server(request, tmp_path, archive, cli):
    def link():
        log = docker("logs", "sandbox")
        return re.search(r"token=(\w+)", log.stdout + log.stderr)

    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/agent-sandbox-server.tar").symlink_to(archive)
    try:
        doc_examples.run_named(request, tmp_path)
        token = wait_until(link, "the link")[1]
        env = {**os.environ, "AGENT_SANDBOX_TOKEN": token, "no_proxy": "*"}
        job = json.dumps({"code": "print(2 + 2)"})
        done = cli("batch", "-", "--remote", "http://127.0.0.1:8750", input=job, env=env)
        assert json.loads(done.stdout)["stdout"] == "4\n", done.stderr
    finally:
        docker("rm", "--force", "sandbox")
