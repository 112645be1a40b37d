"""Each kind of caller gets the cgroup that docs/cgroups.md promises, and leaves none behind."""

import json
import subprocess
from pathlib import Path

import pytest

from helpers import BINARY, BUILD, PYTHON, ROOT, Command, wait_until

CGROUPS = Path("/sys/fs/cgroup")
RUN = ["run", "--timeout", "600"]

# One program for all three limits, because every start is slow here. It prints how many of 30
# children it could start, then asks for 64 MiB.
GREEDY = """
$| = 1;
for (1 .. 30) { my $pid = fork // last; if (!$pid) { sleep; exit } $started++ }
print "$started\n";
$held .= 'x' x (1 << 20) for 1 .. 64;
sleep 2;
print "fitted\n";
"""


def ours():
    return sorted(CGROUPS.glob("**/agent-sandbox*"))


def nothing_is_left():
    try:
        return not ours()
    except OSError:  # one vanished while it was being listed
        return False


@pytest.fixture
def cgroup():
    """An empty cgroup that is not systemd's."""
    path = CGROUPS / "made-by-hand"
    path.mkdir()
    yield path
    path.rmdir()


@pytest.mark.parametrize("kind", ["root", "session", "delegated", "undelegated"])
def test_each_caller_is_held_to_the_limits(as_caller, kind):
    program = ["--timeout", "600", "--language", "perl", "--code", GREEDY]
    r = as_caller(kind).result("--memory", "32m", "--pids", "16", *program)
    assert r["status"] == "out_of_memory"
    assert 8 <= int(r["stdout"]) < 16
    mechanisms = {r["enforced"][limit] for limit in ("memory", "pids", "cpus")}
    if kind == "undelegated":
        assert not mechanisms & {"cgroup-v2", "none"}
    else:
        assert mechanisms == {"cgroup-v2"}
        assert r["limits_hit"] == ["memory", "pids"]
    assert as_caller(kind).result("--memory", "256m", *program)["stdout"] == "30\nfitted\n"
    wait_until(nothing_is_left, "the cgroups to go")


@pytest.mark.parametrize(
    ("kind", "place"),
    [
        ("root", "system.slice/agent-sandbox-*.scope"),
        ("session", "user.slice/*/user@*.service/*/agent-sandbox-*.scope"),
        ("delegated", "system.slice/run-*.scope"),
    ],
)
def test_the_kernel_holds_the_limits_in_the_promised_place(as_caller, kind, place):
    limits = ["--memory", "64m", "--pids", "20", "--cpus", "0.5"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with as_caller(kind).popen(*RUN, *limits, "-i", "--", "sh", "-c", "echo; cat", **pipes) as run:
        assert run.stdout.readline() == b"\n"
        (group,) = CGROUPS.glob(f"{place}/agent-sandbox-*")
        names = ["memory.max", "memory.swap.max", "pids.max", "cpu.max"]
        values = [(group / name).read_text().strip() for name in names]
        assert values == [str(64 << 20), "0", "20", "50000 100000"]
        assert (group / "cgroup.procs").read_text()
    wait_until(nothing_is_left, "the cgroups to go")


HOST = """
import glob, json, pathlib
from concurrent.futures import ThreadPoolExecutor
from agent_sandbox import Sandbox

own = pathlib.Path("/proc/self/cgroup")
before = own.read_text()
with ThreadPoolExecutor(3) as pool:
    results = list(pool.map(lambda _: Sandbox(timeout=600).run(argv=["true"]), range(6)))
print(json.dumps({
    "memory": [result.enforced["memory"] for result in results if result.ok],
    "moved": own.read_text() != before,
    "scopes": len(glob.glob("/sys/fs/cgroup/**/agent-sandbox-*.scope", recursive=True)),
}))
"""


def test_the_threads_of_a_host_share_one_scope_and_the_host_stays_put(as_caller):
    library = f"AGENT_SANDBOX_LIBRARY={BUILD}/libagent-sandbox.so"
    done = as_caller("session", "env")(library, f"PYTHONPATH={ROOT}/python", PYTHON, "-c", HOST)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"memory": ["cgroup-v2"] * 6, "moved": False, "scopes": 1}
    wait_until(nothing_is_left, "the scope to go")


def test_a_cgroup_that_the_command_had_to_itself_can_be_used_again(cgroup):
    alone = Command("sh", "-c", f'echo 0 >{cgroup}/cgroup.procs && exec "$@"', "sh", BINARY)
    for _ in range(2):
        assert alone.result("--", "true")["enforced"]["memory"] == "cgroup-v2"
        assert (cgroup / "cgroup.subtree_control").read_text().strip() == ""


@pytest.mark.parametrize("name", ["/made-by-hand", "/sys/fs/cgroup/made-by-hand"])
def test_a_named_parent_holds_the_sandbox(cli, cgroup, name):
    assert cli.result("--cgroup-parent", name, "--", "true")["status"] == "ok"
    assert int((cgroup / "memory.peak").read_text()) > 0


@pytest.mark.parametrize(
    ("kind", "parent", "words"),
    [
        ("root", "/system.slice/rig.service", "must hold no process"),
        ("root", "/absent", "No such file"),
        ("root", "/../../tmp", "'..'"),
        ("undelegated", "/made-by-hand", "Permission denied"),
    ],
)
def test_a_parent_that_cannot_be_used_is_refused(as_caller, cgroup, kind, parent, words):
    done = as_caller(kind)(*RUN, "--cgroup-parent", parent, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr
