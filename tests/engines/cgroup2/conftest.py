"""The kinds of caller on a cgroup v2 host. These tests run inside tests/rigs/with-cgroup2."""

import os

from engines.emulated import as_caller, only_in_the_rig  # noqa: F401


def pytest_configure(config):
    os.environ.setdefault("ASB_CONFORMANCE", "core")
    os.environ.setdefault("ASB_TEST_SLOWDOWN", "20")
