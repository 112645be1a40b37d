"""Fixtures for the tests that run inside an emulated host (tests/rigs/host.sh)."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from helpers import BINARY, PYTHON, ROOT, Command


@contextlib.contextmanager
def logged_in():
    """Keeps one session open, so that the user's systemd starts once and not for each command."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["as-caller", "session", "sh", "-c", "echo; cat"], **pipes) as session:
        assert session.stdout.readline() == b"\n"
        yield


def caller(kind, program=BINARY):
    """A Command that runs as one of the kinds of caller in tests/rigs/vm/as-caller."""
    return Command("as-caller", kind, program)


@pytest.fixture(scope="session")
def as_caller():
    """`caller`, while the user is logged in."""
    with logged_in():
        yield caller


@pytest.fixture(scope="session", autouse=True)
def only_in_the_rig():
    """These tests change kernel settings and the cgroup tree, which only a throwaway host may."""
    if not os.path.exists("/etc/systemd/system/rig.service"):
        pytest.skip("needs its rig: ./dev test engines")


def conformance(kind, backend):
    """Run the core of the conformance suite, which must pass. Return its line of totals."""
    settings = {"ASB_TEST_BACKENDS": backend, "ASB_CONFORMANCE": "core", "ASB_TEST_SLOWDOWN": "40"}
    flags = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--timeout", 1800]
    done = caller(kind, PYTHON)(*flags, "tests/conformance", cwd=ROOT, env=os.environ | settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


def hand_out(report):
    """Copy a JSON report to where the rig collects them for its caller's $ASB_REPORTS."""
    Path(os.environ["ASB_REPORTS"], report.name).write_bytes(report.read_bytes())
