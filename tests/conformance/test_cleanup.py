"""However a run ends, nothing of it stays on the host."""

import signal
import subprocess
from pathlib import Path

import pytest

from helpers import wait_until
from processes import Sleeper

pytestmark = pytest.mark.needs("host_sees_processes")


def own_cgroups(process):
    """The cgroup folders that hold the process and not this test."""
    ours = Path("/proc/self/cgroup").read_text().splitlines()
    folders = []
    for line in set((process / "cgroup").read_text().splitlines()) - set(ours):
        _, controllers, path = line.split(":", 2)
        hierarchy = controllers.removeprefix("name=")
        folders.append(Path("/sys/fs/cgroup", hierarchy, path.lstrip("/")))
    return [folder for folder in folders if folder.exists()]


def uses_cgroups(box, known={}):  # noqa: B006 (the default is the cache)
    key = (box.backend, box.cli.uid)
    if key not in known:
        enforced = box.json("--", "true")["enforced"]
        known[key] = any("cgroup" in enforced.get(limit, "") for limit in ("memory", "pids"))
    return known[key]


class Running:
    """A run with a detached child that ignores every polite signal."""

    def __init__(self, box, tmp_path):
        self.child = Sleeper()
        self.tmp = tmp_path / "tmp"
        self.tmp.mkdir()
        script = f"trap '' TERM HUP INT; setsid {self.child.line} & echo up; read x"
        (tmp_path / "job.sh").write_text(script)
        self.cli = box.start(
            "-i", "--timeout", "600", "--grace", "0.1", "--file", "job.sh",
            stdin=subprocess.PIPE, env={"TMPDIR": str(self.tmp)},
        )  # fmt: skip
        assert self.cli.stdout.readline() == b"up\n"
        self.cgroups = own_cgroups(self.child.await_start())
        # An engine in a rig keeps its cgroups in a namespace of its own, out of our sight.
        if box.backend == "native":
            assert bool(self.cgroups) == uses_cgroups(box), "the check would miss a leftover"
        assert set(self.cgroups) <= set(self.leftovers())

    def leftovers(self):
        mounts = [m for m in Path("/proc/self/mounts").read_text().split() if str(self.tmp) in m]
        cgroups = [folder for folder in self.cgroups if folder.exists()]
        return self.child.running() + cgroups + mounts + list(self.tmp.iterdir())


@pytest.mark.core
def test_nothing_is_left_after_a_run(box, tmp_path):
    run = Running(box, tmp_path)
    run.cli.communicate(b"\n")
    assert run.cli.returncode == 0
    wait_until(lambda: not run.leftovers(), "its leftovers to go")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_nothing_is_left_after_an_interruption(box, tmp_path, number):
    run = Running(box, tmp_path)
    run.cli.send_signal(number)
    assert run.cli.wait(timeout=60) in (128 + number, -number)
    wait_until(lambda: not run.leftovers(), "its leftovers to go")


@pytest.mark.core
def test_no_process_survives_sigkill_and_cleanup_removes_the_rest(box, tmp_path):
    run = Running(box, tmp_path)
    run.cli.kill()
    run.cli.wait()
    wait_until(lambda: not run.child.running(), "its processes to end")

    def cleaned():
        box.command("cleanup", "--backend", box.backend, env={"TMPDIR": str(run.tmp)})
        return not run.leftovers()

    wait_until(cleaned, "cleanup to remove its leftovers")


def test_cleanup_spares_a_live_run(box, tmp_path):
    run = Running(box, tmp_path)
    assert (
        box.command("cleanup", "--backend", box.backend, env={"TMPDIR": str(run.tmp)}).returncode
        == 0
    )
    assert run.child.running()
    run.cli.communicate(b"\n")
    assert run.cli.returncode == 0
