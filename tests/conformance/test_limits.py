"""Each limit stops a program that passes it, is reported, and spares one that is given more."""

import pytest

core = pytest.mark.core
needs = pytest.mark.needs

# Slowly enough that a watchdog sees it too.
GROW = """
import time
held = [b'x' * (8 << 20) for _ in range(12)]
time.sleep(0.3)
print('fitted')
"""

THREADS = """
import threading
stop, started = threading.Event(), 0
try:
    for _ in range(40):
        threading.Thread(target=stop.wait).start()
        started += 1
except RuntimeError:
    pass
print(started)
stop.set()
"""


@core
@needs("memory")
def test_memory(box):
    r = box.python(GROW, "--memory", "48m")
    assert (r["status"], r["out_of_memory"], r["exit_code"]) == ("out_of_memory", True, 137)
    assert r["limits_hit"] == ["memory"]
    assert "48 MiB" in r["hints"][0]
    assert box.python(GROW, "--memory", "256m")["stdout"] == "fitted\n"


@needs("memory")
def test_a_child_killed_for_memory_counts_though_its_parent_exits_0(box, tmp_path):
    (tmp_path / "grow.py").write_text(GROW)
    r = box.sh("echo before; python3 grow.py; exit 0", "--memory", "48m", "--file-in", "grow.py")
    assert (r["status"], r["out_of_memory"]) == ("out_of_memory", True)
    assert r["stdout"] == "before\n"


@needs("memory")
def test_reserved_address_space_is_not_memory(box):
    assert box.python("import mmap; mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE)")["status"] == "ok"


@core
@needs("pids")
def test_pids(box):
    r = box.python(THREADS, "--pids", "16")
    assert 8 <= int(r["stdout"]) < 16
    if "cgroup" in r["enforced"]["pids"]:
        assert r["limits_hit"] == ["pids"]
    assert box.python(THREADS, "--pids", "64")["stdout"] == "40\n"


@needs("nofile")
def test_nofile(box):
    code = "held = [open('/dev/null') for _ in range(100)]"
    assert "Too many open files" in box.python(code, "--nofile", "64")["stderr"]
    assert box.python(code)["status"] == "ok"


@needs("fsize")
@pytest.mark.parametrize(
    "command",
    [
        ["dd", "if=/dev/zero", "of=big", "bs=1M", "count=2"],
        ["python3", "-c", "open('big', 'wb').write(bytes(2 << 20))"],
    ],
    ids=["killed", "ignores-the-signal"],
)
def test_fsize(box, command):
    r = box.json("--fsize", "1m", "--", *command)
    assert r["exit_code"] != 0
    assert r["limits_hit"] == ["fsize"]
    assert box.json("--", *command)["status"] == "ok"


FILL = "set -e; for i in 1 2 3 4 5 6; do head -c 1000000 /dev/zero > {}/$i; done; sleep 0.3"


@core
@needs("workspace")
def test_workspace(box):
    r = box.sh(FILL.format("."), "--workspace", "4m")
    assert r["exit_code"] != 0
    assert r["limits_hit"] == ["workspace"]
    assert box.sh(FILL.format("."))["status"] == "ok"


@needs("workspace", "own_root", "tmp")
def test_tmp(box):
    assert box.sh(FILL.format("/tmp"), "--tmp", "4m")["exit_code"] != 0
    assert box.sh(FILL.format("/tmp"))["status"] == "ok"


def test_cpu_time(box):
    r = box.sh("while :; do :; done", "--cpu-time", box.seconds(0.2), "--timeout", "120")
    assert r["limits_hit"] == ["cpu_time"]
    assert r["exit_code"] != 0
    assert box.sh(f"sleep {box.seconds(0.3)}", "--cpu-time", box.seconds(0.2))["status"] == "ok"


def test_stack(box):
    assert box.sh("ulimit -s", "--stack", "64m")["stdout"] == "65536\n"


@needs("cpus")
def test_thread_pools_are_sized_by_the_cpu_limit(box):
    assert box.json("--cpus", "1", "--", "nproc")["stdout"] == "1\n"


@core
@needs("own_root")
@pytest.mark.parametrize(
    ("profile", "expected"), [("hardened", "65534 /work"), ("agent", "10001 /workspace")]
)
def test_the_profile_sets_the_user_and_the_working_directory(box, profile, expected):
    r = box.sh('echo "$(id -u) $PWD"; touch /usr/x', "--profile", profile)
    assert (r["stdout"], r["exit_code"]) == (expected + "\n", 1)


@needs("own_root", "noexec_tmp")
def test_programs_run_from_the_working_directory_but_not_from_tmp(box):
    r = box.sh("cp /bin/echo .; cp echo /tmp; ./echo work; /tmp/echo tmp")
    assert (r["stdout"], r["exit_code"]) == ("work\n", 126)


@needs("walls")
def test_enforced_names_a_mechanism_for_each_limit(box):
    enforced = box.json("--", "true")["enforced"]
    for protection in ("memory", "pids", "network"):
        assert enforced[protection] not in ("", "none")
