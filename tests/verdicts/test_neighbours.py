"""Another caller's sweep for stray cgroups does not disturb a start."""

import contextlib
import fcntl
import os
import shutil
import threading
from pathlib import Path

import pytest

from helpers import Command, wait_until


@pytest.fixture
def parent(cli):
    """A cgroup below our own in the pids hierarchy."""
    if cli.result("--", "true")["enforced"]["pids"] != "cgroup-v1":
        pytest.skip("this caller has no cgroup v1")
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next(path for _, name, path in lines if name == "pids")
    folder = Path(f"/sys/fs/cgroup/pids{own}") / f"test-{os.getpid()}"
    folder.mkdir()
    yield folder

    def removed():
        with contextlib.suppress(OSError):
            for child in filter(Path.is_dir, folder.iterdir()):
                child.rmdir()
            folder.rmdir()
        return not folder.exists()

    wait_until(removed, "the test's cgroup to empty")


def sweep(folder, stop, taken):
    """What `cleanup` does from another PID namespace, where every launcher looks dead."""
    # With a CPU to itself it wins every race against a traced launcher, which tries 100 times.
    while not stop.is_set() and len(taken) < 50:
        for entry in os.scandir(folder):
            if not entry.is_dir():
                continue
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                fd = os.open(entry.path, os.O_RDONLY)
                stack.callback(os.close, fd)
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.rmdir(entry.path)
                taken.append(entry.name)


def test_a_start_survives_a_sweep_between_making_its_cgroup_and_locking_it(cli, parent):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    # Holding back the launcher's first few locks makes the race certain.
    slow_locks = ["strace", "-f", "-o", "/dev/null", "-e", "trace=flock"]
    slow_locks += ["-e", "inject=flock:delay_enter=100ms:when=1..3"]
    join = ["sh", "-c", 'echo $$ > "$0/tasks" && exec "$@"', parent]
    stop, taken = threading.Event(), []
    sweeper = threading.Thread(target=sweep, args=(parent, stop, taken))
    sweeper.start()
    try:
        result = Command(*join, *slow_locks, *cli.argv).result("--", "true")
    finally:
        stop.set()
        sweeper.join()
    assert taken, "the sweep never got there first"
    assert (result["error"], result["enforced"]["pids"]) == (None, "cgroup-v1")
