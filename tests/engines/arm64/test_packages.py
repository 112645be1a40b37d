"""The wheel and the .deb that the rig built for arm64 install and work there."""

import subprocess
from pathlib import Path

import pytest

from helpers import BUILD, PYTHON

pytestmark = pytest.mark.timeout(1800)

# Nothing of the checkout or of its build may be found by accident.
CLEAN = {"PATH": "/usr/bin:/usr/sbin", "LANG": "C.UTF-8", "HOME": "/root"}
CODE = "import os; print(os.uname().machine)"
FROM_PYTHON = f"""
from agent_sandbox import Sandbox
print(Sandbox().run(code={CODE!r}, timeout=600).stdout, end="")
"""


def run(*argv):
    done = subprocess.run(argv, env=CLEAN, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def use(command, python):
    assert run(command, "run", "--timeout", "600", "--code", CODE) == "aarch64\n"
    assert run(python, "-c", FROM_PYTHON) == "aarch64\n"


def test_the_wheel_installs(tmp_path):
    (wheel,) = BUILD.glob("dist/*-py3-none-linux_aarch64.whl")
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path)
    python = tmp_path / "bin/python"
    (pip,) = Path("/usr/share/python-wheels").glob("pip-*.whl")
    run(python, pip / "pip", "install", "--no-index", wheel)
    use(tmp_path / "bin/agent-sandbox", python)
    (library,) = tmp_path.glob("lib/*/site-packages/agent_sandbox/libagent*.so")
    assert run("ldd", library).count(f"=> {library.parent}/") == 2


def test_the_deb_installs(tmp_path):
    (deb,) = BUILD.glob("dist/*_arm64.deb")
    assert "libc6 (>= " in run("dpkg-deb", "--field", deb, "Depends")
    (tmp_path / "upper").mkdir()
    (tmp_path / "work").mkdir()
    layers = f"lowerdir=/usr,upperdir={tmp_path}/upper,workdir={tmp_path}/work"
    run("mount", "-t", "overlay", "-o", layers, "overlay", "/usr")  # the rig's is read-only
    try:
        run("dpkg", "--install", deb)
        use("agent-sandbox", PYTHON)
        run(PYTHON, "-c", "import ctypes; ctypes.CDLL('libagent-sandbox.so.0').asb_version")
        run("dpkg", "--purge", "agent-sandbox")
    finally:
        run("umount", "--lazy", "/usr")
