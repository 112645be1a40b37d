"""These tests run inside tests/rigs/with-arm64, as does the conformance suite after them."""

import os
import platform

import pytest


def pytest_configure(config):
    os.environ.setdefault("ASB_TEST_SLOWDOWN", "10")


@pytest.fixture(scope="session", autouse=True)
def only_in_the_rig():
    """They install a package, which only a throwaway host may."""
    if platform.machine() != "aarch64" or not os.path.exists("/etc/systemd/system/rig.service"):
        pytest.skip("needs tests/rigs/with-arm64")
