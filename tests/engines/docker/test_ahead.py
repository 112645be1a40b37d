"""Sandboxes that `serve` and `batch` start ahead of demand."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from engines.docker.support import call, containers, in_rig, unique
from engines.docker.test_gvisor import runsc_processes
from helpers import wait_until
from serve.server import Server

pytestmark = in_rig

DOCKER = ["--backend", "docker", "--timeout", 120]
LEAVE = {"argv": ["sh", "-c", "ls . /tmp; touch left /tmp/left"]}
EMPTY = ".:\n\n/tmp:\n"


def waiting(server):
    wait_until(lambda: containers("docker", server.session), "a sandbox to start", 100)
    return containers("docker", server.session)


def test_a_job_gets_the_sandbox_that_waited_and_the_next_job_another(cli):
    with Server(*cli.line("serve", *DOCKER)) as server:
        (first,) = waiting(server)
        # A lower limit needs walls of its own, and leaves the one that waits alone.
        assert server.run(argv=["sh", "-c", "ulimit -n"], limits={"nofile": 50})["stdout"] == "50\n"
        assert containers("docker", server.session) == [first]
        assert first in server.run(argv=["cat", "/proc/self/mountinfo"])["stdout"]
        assert server.run(argv=["sleep", "100"], timeout=0.2)["status"] == "timed_out"
        assert [server.run(**LEAVE)["stdout"] for _ in range(2)] == [EMPTY] * 2
        assert len(containers("docker", server.session, "--all")) <= 2
    assert containers("docker", server.session, "--all") == []


def test_a_sandbox_that_died_while_it_waited_costs_no_job(cli):
    with Server(*cli.line("serve", *DOCKER)) as server:
        call("docker", "rm", "--force", *waiting(server))
        assert server.run(**LEAVE)["stdout"] == EMPTY


@pytest.mark.parametrize("off", ["--fresh", "--audit-log"])
def test_none_waits_when_each_must_be_its_jobs_own(cli, tmp_path, off):
    flags = [off, tmp_path / "log"] if off == "--audit-log" else [off]
    with Server(*cli.line("serve", *DOCKER, *flags)) as server:
        assert server.run(**LEAVE)["stdout"] == EMPTY
        assert containers("docker", server.session, "--all") == []


def test_a_mount_whose_folder_was_replaced_is_not_served_stale(cli, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    with Server(*cli.line("serve", *DOCKER, "--mount", f"{folder}:/in")) as server:
        waiting(server)
        folder.rename(tmp_path / "old")
        (folder / "new").mkdir(parents=True)
        assert server.run(argv=["ls", "/in"])["stdout"] == "new\n"


def test_more_requests_than_berths_are_all_answered(cli):
    with Server(
        *cli.line("serve", "--backend", "gvisor", "--timeout", 120, "--jobs", 10)
    ) as server:
        with ThreadPoolExecutor(10) as pool:
            assert set(pool.map(lambda _: server.run(**LEAVE)["stdout"], range(10))) == {EMPTY}
    wait_until(lambda: not runsc_processes(), "runsc to end")


def test_a_batch_leaves_none_behind(cli):
    session = unique()
    jobs = (json.dumps(LEAVE) + "\n") * 3
    done = cli("batch", "-", "--jobs", 2, "--session", session, *DOCKER, input=jobs)
    assert [json.loads(line)["stdout"] for line in done.stdout.splitlines()] == [EMPTY] * 3
    assert containers("docker", session, "--all") == []
