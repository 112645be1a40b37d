"""The tool image builds with no registry, has its tools, and is what `agent` then runs on."""

import os

from engines.docker.support import call, in_rig
from helpers import ROOT

pytestmark = in_rig

USE_EVERY_TOOL = """set -e
echo 'def test_it(): import httpx, requests' > test_it.py
pytest -q && ruff format test_it.py && ipython -c 1 && git init -q . && curl --version
jq -n 1 && test -s /etc/ssl/certs/ca-certificates.crt && id -un
"""
FIND_SETID = ["find", "/", "-xdev", "-type", "f", "-perm", "/6000"]


def test_the_tool_image(cli, tmp_path):
    agent = ["--backend", "docker", "--profile", "agent", "--timeout", 240, "--", "sh", "-c"]
    assert cli.result(*agent, "command -v pytest")["status"] == "exited"

    call(ROOT / "deploy/image/build", "--root", os.environ["ASB_TOOL_ROOT"])
    try:
        r = cli.result(*agent, USE_EVERY_TOOL)
        assert r["status"] == "ok" and r["stdout"].endswith("\nagent\n"), r
        run = ["docker", "run", "--rm", "--network=none"]
        assert call(*run, "python-sandbox", "id", "-u") == "10001"
        assert call(*run, "--user=0", "python-sandbox", *FIND_SETID) == ""
        assert "/usr/bin/passwd" in call(*run, "localhost/python-sandbox-base", *FIND_SETID)
        call("docker", "save", "--output", tmp_path / "tools.tar", "python-sandbox")
    finally:
        call("docker", "rmi", "python-sandbox")

    # The same image with no engine.
    env = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    saved = ["--image", f"docker-archive:{tmp_path}/tools.tar", *agent[2:]]
    r = cli.result(*saved, USE_EVERY_TOOL, env=env)
    assert (r["backend"], r["status"]) == ("native", "ok"), r
