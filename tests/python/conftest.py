"""Fixtures for the Python package's tests."""

import gc
import os
import threading

import pytest

from agent_sandbox import Sandbox
from helpers import wait_until
from processes import Sleeper


@pytest.fixture
def box():
    with Sandbox().open(profile="agent") as opened:
        yield opened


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
