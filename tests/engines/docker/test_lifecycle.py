"""Containers end with their run, whatever ends it, and `cleanup` removes only strays."""

import os
import re
import signal

from engines.docker.support import (
    IMAGE,
    both_engines,
    call,
    containers,
    in_rig,
    inspect,
    sleeping,
    unique,
)
from helpers import wait_until
from processes import Sleeper

pytestmark = in_rig


@both_engines
def test_sigkill_leaves_no_container_running_and_cleanup_removes_only_that_one(cli, engine):
    killed, living, bystander = unique(), unique(), unique()
    with sleeping(cli, "--backend", engine, "--session", killed) as process:
        (name,) = containers(engine, killed)
        labels = inspect(engine, name)["Config"]["Labels"]
        process.kill()
    wait_until(lambda: not containers(engine, killed), "the container to stop")
    assert containers(engine, killed, "--all") == [name]

    # As if made from a committed copy of one of ours.
    labels["agent-sandbox.session"] = bystander
    copied = [f"--label={key}={value}" for key, value in labels.items()]
    call(engine, "create", "--name", bystander, *copied, IMAGE)
    with sleeping(cli, "--backend", engine, "--session", living):
        assert cli("cleanup").returncode == 0
        assert containers(engine, killed, "--all") == []
        assert len(containers(engine, living)) == 1
    call(engine, "rm", bystander)


def test_cleanup_of_a_session_ends_its_live_sandbox_and_no_other(cli):
    doomed, other = unique(), unique()
    with (
        sleeping(cli, "--backend", "docker", "--session", doomed) as process,
        sleeping(cli, "--backend", "docker", "--session", other),
    ):
        assert cli("cleanup", "--session", doomed).returncode == 0
        assert process.wait() == 125
        assert containers("docker", doomed, "--all") == []
        assert len(containers("docker", other)) == 1


def test_a_stopped_guest_is_killed_through_the_engine(cli):
    session, program = unique(), Sleeper()
    flags = ["--backend", "docker", "--session", session, "--timeout", 3, "--grace", 0]
    with sleeping(cli, *flags, sleep=program.line) as process:
        # The guest is the program's parent. A busy engine could take the whole timeout to name it.
        guest = re.search(r"PPid:\t(\d+)", (program.await_start() / "status").read_text())
        os.kill(int(guest[1]), signal.SIGSTOP)
        assert process.wait() == 125
        assert b"deadline" in process.stderr.read()
    assert containers("docker", session, "--all") == []


def test_a_container_killed_from_outside_is_an_error_and_not_out_of_memory(cli):
    session = unique()
    with sleeping(cli, "--backend", "docker", "--session", session) as process:
        call("docker", "kill", *containers("docker", session))
        assert process.wait() == 125
        assert b"OUT_OF_MEMORY" not in process.stderr.read()


@both_engines
def test_memory_held_by_no_process_is_still_out_of_memory(cli, engine, tmp_path):
    limits = ["--memory", "32m", "--workspace", "200m", "--fsize", "200m", "--timeout", 120]
    script = "echo before; exec head -c 100000000 /dev/zero > big"
    r = cli.result("--backend", engine, *limits, "--", "sh", "-c", script, cwd=tmp_path)
    assert (r["status"], r["stdout"]) == ("out_of_memory", "before\n")
    assert os.listdir(tmp_path) == []
