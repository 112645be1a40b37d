"""Rootless Podman for a user whose systemd is not running, as under cron."""

import json

import pytest

from engines.docker.support import call
from engines.emulated import caller
from engines.rootless.support import Engine


@pytest.mark.timeout(1200)
def test_podman_would_drop_the_limits_and_is_refused(busybox):
    # A home of its own, because Podman records in its store where it keeps its running state.
    user = caller("undelegated", "env").line("HOME=/tmp/no-session")
    call(*user, "mkdir", "/tmp/no-session")
    podman = Engine("podman", busybox, *user)
    info = json.loads(call(*user, "podman", "info", "--format=json"))
    assert {"memory", "pids"} <= set(info["host"]["cgroupControllers"])
    many = "for i in $(seq 20); do sleep 60 & done; echo started"
    assert podman.plainly(many, "--pids-limit=8") == "started"
    done = podman.sh(many, "--pids", 8)
    assert done.returncode == 125 and "cannot enforce" in done.stderr
