"""A container is created while Docker describes itself. A mock shows what becomes of it."""

import json
import os
import platform
import signal
import subprocess

import pytest

from helpers import wait_until
from processes import Sleeper

IMAGE = [{"Architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]}]


@pytest.fixture
def engine(tmp_path):
    """A function from the mock's answers to the options that use it, and a list of its calls."""

    def mock(info, create):
        log = tmp_path / "calls"
        (tmp_path / "docker").write_text(
            f"#!/bin/sh\necho $1 >> {log}\ncase $1 in\nimage) echo '{json.dumps(IMAGE)}';;\n"
            f"info) {info};;\ncreate) {create};;\nesac\n"
        )
        (tmp_path / "docker").chmod(0o755)
        log.touch()
        env = os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin", "XDG_CACHE_HOME": str(tmp_path)}
        return env, lambda: log.read_text().split()

    return mock


def test_ctrl_c_does_not_wait_for_the_engine_and_removes_the_container(cli, engine):
    info = Sleeper()
    env, calls = engine(info=f"exec {info.line}", create=":")
    with cli.popen(
        "run", "--backend", "docker", "--", "true", env=env, stdin=subprocess.DEVNULL
    ) as run:
        wait_until(lambda: "create" in calls() and info.running(), "both calls")
        run.send_signal(signal.SIGINT)
        assert run.wait(timeout=60) == -signal.SIGINT
    assert calls()[-1] == "rm" and "start" not in calls()
    assert not info.running()


def test_a_create_whose_answer_was_lost_is_undone(cli, engine):
    env, calls = engine(info="exit 1", create="exit 1")
    assert "cannot reach" in cli.result("--backend", "docker", "--", "true", env=env)["error"]
    assert [call for call in calls() if call in ("create", "rm")] == ["create", "rm"]
