"""The kinds of caller on a cgroup v2 host. These tests run inside tests/rigs/with-cgroup2."""

import os
import subprocess

import pytest

from helpers import BINARY, Command


def pytest_configure(config):
    os.environ.setdefault("ASB_CONFORMANCE", "core")
    os.environ.setdefault("ASB_TEST_SLOWDOWN", "20")


@pytest.fixture(scope="session")
def as_caller():
    """A function from a kind of caller, and a program, to a Command."""
    # One session stays open, so that the user's systemd starts once and not for each command.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["as-caller", "session", "sh", "-c", "echo; cat"], **pipes) as session:
        assert session.stdout.readline() == b"\n"
        yield lambda kind, program=BINARY: Command("as-caller", kind, program)


@pytest.fixture(scope="session", autouse=True)
def only_in_the_rig():
    """These tests change kernel settings and the cgroup tree, which only a throwaway host may."""
    if not os.path.exists("/etc/systemd/system/rig.service"):
        pytest.skip("needs tests/rigs/with-cgroup2")
