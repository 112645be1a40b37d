"""Fixtures for the Python package's tests."""

import gc
import os
import random
import threading
from pathlib import Path

import pytest

from agent_sandbox import Sandbox
from helpers import wait_until


@pytest.fixture
def box():
    with Sandbox().open(profile="agent") as opened:
        yield opened


class Sleeper:
    """A command that never ends, and that can be recognised from the host."""

    def __init__(self):
        self.argv = ["sleep", f"1000.{random.getrandbits(48)}"]
        self.line = " ".join(self.argv)

    def running(self):
        wanted = "".join(f"{word}\0" for word in self.argv).encode()
        for path in Path("/proc").glob("[0-9]*"):
            try:
                if (path / "cmdline").read_bytes() == wanted:
                    return True
            except OSError:
                continue
        return False

    def await_start(self):
        wait_until(self.running, "the command to start")


@pytest.fixture
def sleeper():
    return Sleeper()


def holdings():
    gc.collect()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        has_children = False
    else:
        has_children = True
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "python threads": threading.active_count(),
        "children": has_children,
    }


@pytest.fixture
def no_leaks():
    """Fails a test that leaves this process a descriptor, a thread or a child."""
    before = holdings()
    yield
    wait_until(
        lambda: all(count <= before[name] for name, count in holdings().items()),
        f"{holdings()} to return to {before}",
        seconds=20,
    )
