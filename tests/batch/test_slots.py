"""A job in a slot cannot tell that it was not first, and gets the result of a fresh sandbox."""

import json
import os
import signal
import socket
import subprocess

import pytest

from batch.feeding import lines, run_job, run_jobs, without_measurements
from helpers import wait_until
from processes import children, descendants, name_of, signal_each, state_of

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

LOOK_AROUND = """
import os, resource
for folder in '.', '/tmp', '/dev/shm', '/dev/pts':
    info, space = os.stat(folder), os.statvfs(folder)
    print(sorted(os.listdir(folder)), info.st_mode, info.st_mtime > 9, space.f_bfree, space.f_ffree)
print(os.getpid(), os.getppid(), [name for name in os.listdir('/proc') if name.isdigit()])
print(os.listdir('/proc/self/fd'), os.umask(0), os.nice(0), dict(os.environ))
print([resource.getrlimit(n) for n in range(16)], os.times().children_user)
for name in 'net/dev', 'net/snmp', 'net/tcp', 'net/ip6_flowlabel', 'sysvipc/msg':
    print(os.path.exists('/proc/' + name) and open('/proc/' + name).read())
print(open('/proc/net/unix').read().count('@'))
"""

VANDALS = {
    "files": "import os\nfor f in '.', '/tmp', '/dev/shm', '/dev/pts':\n"
    "    f == '/dev/pts' or os.makedirs(f + '/a/b')\n    os.utime(f, (0, 0))\n    os.chmod(f, 0)",
    "processes": "import os, time\nfor _ in range(9):\n"
    "    os.fork() or (os.setsid(), time.sleep(99))",
    "signals": "import os, signal\nos.nice(9)\nos.kill(0, signal.SIGSTOP + 1)\nos.kill(-1, 9)",
    "port": "import socket as s\nl = s.create_server(('127.0.0.1', 80))\n"
    "c = s.create_connection(('127.0.0.1', 80))\nl.accept()[0].close()",
    "socket in flight": "import socket as s\na = s.socket(s.AF_UNIX, s.SOCK_DGRAM)\n"
    "a.bind('\\0trap')\na.connect('\\0trap')\ns.send_fds(a, [b'x'], [a.fileno()])",
    "flow label": "import socket as s, struct\na = s.socket(s.AF_INET6, s.SOCK_DGRAM)\n"
    "a.setsockopt(41, 32, struct.pack('16sIBBHHHI', bytes(15) + b'\\1', 256, 0, 255, 1, 6, 6, 0))",
    "queue": "import ctypes\nctypes.CDLL(None).msgget(7, 0o1600)",
    "memory": "x = b'x' * (300 << 20)",
}


def ask(batch, job):
    batch.stdin.write(lines([job]))
    batch.stdin.flush()
    return json.loads(batch.stdout.readline())


def in_turn(cli, jobs, *flags):
    return run_jobs(cli, jobs, "--jobs", 1, "--timeout", 60, *flags)


@pytest.fixture(params=["cli", "user_cli"])
def anyone(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("flags", [[], ["--cold"]])
def test_a_job_finds_what_the_first_did(anyone, flags):
    look = {"code": LOOK_AROUND}
    jobs = [look] + [job for code in VANDALS.values() for job in ({"code": code}, look)]
    results = in_turn(anyone, jobs, *flags)
    first, after = results[0], dict(zip(VANDALS, results[2::2]))
    assert (first["status"], "reused" in first) == ("ok", False)
    assert {name: r["stdout"] for name, r in after.items()} == dict.fromkeys(after, first["stdout"])
    assert all(after[name].get("reused") for name in ("files", "processes", "signals"))
    assert "reused" not in after["port"]


def test_signals_left_waiting_at_the_guest_do_not_reach_the_next_job(anyone):
    look = "print([line.split('/')[0] for line in open('/proc/self/status') if 'SigQ' in line])\n"
    queue = (
        "import os, signal\nguest = os.open('/proc/1', os.O_RDONLY)\n"
        "for number in [signal.SIGUSR1, *[signal.SIGRTMAX] * 40]:\n"
        "    signal.pidfd_send_signal(guest, number)\n"
    )
    first, control, after = in_turn(anyone, [{"code": c} for c in (look, queue + look, look)])
    assert "41" in control["stdout"]
    assert (after["stdout"], after["reused"]) == (first["stdout"], True)


def test_a_change_time_that_inotify_misses_does_not_stay(anyone):
    paths = "import os, time\npaths = '.', '/tmp', '/dev/shm', '/dev/pts/ptmx'\n"
    stamp = "time.sleep(0.05)\nfor path in paths[%s]:\n    os.chown(path, -1, -1)\n"
    look = "print(sum(s.st_ctime - s.st_mtime > 0.03 for s in map(os.stat, paths)))"
    codes = [stamp % ":3" + look, look, stamp % "3:" + look, look]
    results = in_turn(anyone, [{"code": paths + code} for code in codes])
    assert [r["stdout"] for r in results] == ["3\n", "0\n", "1\n", "0\n"]
    assert results[3]["reused"]


def test_proc_does_not_show_what_an_earlier_job_looked_up(anyone):
    look = "print(time.time() - os.stat('/proc/sys/kernel/ostype').st_mtime > 0.5)\n"
    codes = [look + "time.sleep(0.6)\n" + look, look]
    control, after = in_turn(anyone, [{"code": "import os, time\n" + code} for code in codes])
    assert control["stdout"] == "False\nTrue\n"
    assert (after["stdout"], after["reused"]) == ("False\n", True)


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_the_code_folder_is_under_the_jobs_limits(user_cli, user_dir, flags):
    user_dir.chmod(0o755)
    fill = (
        "import time\nwith open('/.sandbox/code/big', 'wb', 0) as big:\n"
        "    for _ in range(96):\n        big.write(bytes(1 << 20))\ntime.sleep(5)"
    )
    size = "import os\ns = os.statvfs('/.sandbox/code')\nprint(s.f_blocks * s.f_bsize >> 20)"
    jobs = [{"code": fill}, {"code": size, "limits": {"workspace_bytes": 4 << 20}}]
    policy = ["--mount", f"{user_dir}:/work", "--memory", "48m", "--workspace", "128m"]
    filled, sized = in_turn(user_cli, jobs, *policy, "--fsize", "128m", *flags)
    assert (filled["status"], sized["stdout"]) == ("out_of_memory", "4\n")


def test_fresh_builds_every_sandbox_anew(cli):
    jobs = [{"code": "pass"}, {"argv": ["true"]}] * 2
    assert ["reused" in r for r in in_turn(cli, jobs)] == [False, False, True, True]
    assert not any("reused" in r or "warm" in r for r in in_turn(cli, jobs, "--fresh"))


def test_use_and_limits_are_each_jobs_own(anyone):
    greedy = (
        "import os, time\nx = b'x' * (90 << 20)\nwhile time.process_time() < 0.2: pass\ndel x\n"
        "open('big', 'wb').write(bytes(8 << 20))\n"
        "for _ in range(99):\n    os.fork() or time.sleep(99)"
    )
    _, before, after = in_turn(anyone, [{"code": code} for code in ("pass", greedy, "pass")])
    assert before["peak_memory_bytes"] > 80 << 20 and before["cpu_s"] >= 0.15
    assert "fsize" in before["limits_hit"]
    assert after["peak_memory_bytes"] < 16 << 20 and after["cpu_s"] < 0.1
    assert after["limits_hit"] == []


LOWER = [
    ({"memory_bytes": "32m"}, "import os\nprint(os.getenv('NODE_OPTIONS'))"),
    ({"memory_bytes": "32m"}, "import time\nx = b'x' * (64 << 20)\ntime.sleep(9)"),
    ({}, "import os\nx = b'x' * (64 << 20)\nprint(os.getenv('NODE_OPTIONS'))"),
    (
        {"pids": 5},
        "import os, time\nfor n in range(9):\n    os.fork() or time.sleep(99)\n    print(n)",
    ),
    ({}, "import os, time\nfor n in range(9):\n    os.fork() or time.sleep(99)\n    print(n)"),
    ({"nofile": 20}, "import os\nwhile True: print(os.dup(0))"),
    ({"fsize_bytes": 4096}, "open('f', 'wb').write(bytes(1 << 20))"),
    ({"workspace_bytes": "1m"}, "open('f', 'wb').write(bytes(2 << 20))"),
    ({"output_bytes": 1024}, "print('x' * 9999)"),
    ({}, "open('f', 'wb').write(bytes(2 << 20))\nopen('/tmp/f', 'wb').write(bytes(2 << 20))"),
]


def test_lower_limits_bind_to_one_job_as_in_a_fresh_sandbox(anyone):
    jobs = [{"code": code, "limits": limits} for limits, code in LOWER]
    slots, fresh = in_turn(anyone, jobs), in_turn(anyone, jobs, "--fresh")
    keys = "status", "stdout", "stderr", "enforced"
    assert [[r[key] for key in keys] for r in slots] == [[r[key] for key in keys] for r in fresh]
    assert [r["status"] for r in slots[:5]] == ["ok", "out_of_memory", "ok", "exited", "ok"]
    assert all(r["warm"] for r in slots) and all(r["reused"] for r in slots[3:])


def test_variables_and_a_folder_stay_warm_and_stay_behind(cli):
    code = "import os\nprint(os.getenv('A'), os.getcwd())\nos.system('echo $A')"
    own = {"code": code, "env": {"A": "b"}, "cwd": "in", "files_in": {"in/f": ""}}
    jobs = [own, {"code": code}, {"code": code, "cwd": "absent"}, {"code": code}]
    slots, fresh = in_turn(cli, jobs), in_turn(cli, jobs, "--fresh")
    assert [r["stdout"] for r in slots[:2]] == ["b /work/in\nb\n", "None /work\n\n"]
    assert slots[0]["warm"] and slots[3]["reused"]
    assert list(map(without_measurements, slots)) == list(map(without_measurements, fresh))


def test_no_job_finds_an_earlier_one_in_its_memory(cli):
    search = """
import re
found = set()
with open('/proc/self/mem', 'rb', 0) as memory:
    for fields in map(str.split, open('/proc/self/maps').readlines()):
        start, end = (int(word, 16) for word in fields[0].split('-'))
        if fields[1].startswith('rw'):
            memory.seek(start)
            found.update(re.findall(rb'(code|input|variable)-s[e]cret', memory.read(end - start)))
print(*sorted(found))
"""
    holder = {
        "code": f"kept = 'code-secret', input()\n{search}",
        "stdin": "input-secret",
        "env": {"A": "variable-secret"},
    }
    control, after = in_turn(cli, [holder, {"code": search}])
    assert control["stdout"] == "b'code' b'input' b'variable'\n"
    assert (after["stdout"], after["reused"]) == ("\n", True)


def test_compilers_and_cases_use_slots(cli):
    code = '#include <stdio.h>\nint main() { printf("%d", !!fopen("f", "r")); fopen("f", "w"); }'
    job = {"language": "c", "code": code, "cases": [{"stdin": "", "expected_stdout": "0"}] * 3}
    result = run_job(cli, job, "--timeout", 60)
    assert result["passed"] == 3
    assert all(case["reused"] for case in result["cases"][1:])


def test_a_mount_inside_a_writable_folder_comes_back_to_its_place(anyone, user_dir):
    user_dir.chmod(0o755)
    (user_dir / "mark").write_text("x")
    code = "import os\nprint(os.listdir('/tmp'), open('/tmp/a/b/mark').read())\n"
    jobs = [code + "os.rename('/tmp/a', '/tmp/c')", code + "os.mkdir('/tmp/a/d')"]
    jobs += [code + "assert os.listdir('/tmp/a') == ['b']\nopen('/tmp/a/b/mark', 'w')"]
    results = in_turn(anyone, [{"code": job} for job in jobs], "--mount", f"{user_dir}:/tmp/a/b")
    assert [r["stdout"] for r in results] == ["['a'] x\n"] * 3
    assert results[2]["reused"] and "Read-only file system" in results[2]["stderr"]


def test_a_slot_follows_a_mounted_folder_that_changes(cli, tmp_path):
    def fill(text):
        (tmp_path / "data").mkdir()
        (tmp_path / "data/mark").write_text(text)

    job = {"argv": ["cat", "/data/mark"]}
    fill("old")
    with cli.popen("batch", "-", "--mount", f"{tmp_path}/data:/data", **PIPES) as batch:
        assert ask(batch, job)["stdout"] == "old"
        (tmp_path / "data").rename(tmp_path / "gone")
        fill("new")
        assert ask(batch, job)["stdout"] == "new"
        with socket.socket(socket.AF_UNIX) as way_out:
            way_out.bind(str(tmp_path / "data/s"))
            assert "is a socket" in ask(batch, job)["error"]


@pytest.mark.parametrize(
    "flags",
    [["--allow-syscall", "keyctl"], ["--mount", "{}:/data:rw"], ["--audit-log", "{}/log"]],
)
def test_a_policy_that_no_reset_covers_runs_fresh(cli, tmp_path, flags):
    results = in_turn(cli, [{"code": "pass"}] * 2, *(flag.format(tmp_path) for flag in flags))
    assert [(r["status"], "reused" in r) for r in results] == [("ok", False)] * 2


def is_python(pid):
    return name_of(pid).startswith("python")


def resting_interpreters(batch):
    """The template and its next fork, once both sleep. Until then, nothing."""
    found = list(filter(is_python, descendants(batch.pid)))
    return found if list(map(state_of, found)) == ["S", "S"] else []


def test_jobs_go_on_cold_when_the_template_is_stopped(cli):
    with cli.popen("batch", "-", "--jobs", 1, stderr=subprocess.PIPE, **PIPES) as batch:
        assert ask(batch, {"code": "pass"})["warm"]
        both = wait_until(lambda: resting_interpreters(batch), "the reset to end")
        signal_each(both, signal.SIGSTOP)
        # A signal still on its way would stop the next job. The holder kills a stopped template.
        wait_until(lambda: set(map(state_of, both)) <= {"T", "Z"}, "both to stop")
        results = [ask(batch, {"code": "print(1)"}) for _ in range(2)]
        said = batch.communicate()[1]
    assert [(r["stdout"], "warm" in r) for r in results] == [("1\n", False)] * 2
    assert "jobs now start cold" in said


def test_start_up_code_is_confined_as_a_job_is(anyone, user_dir):
    user_dir.chmod(0o755)
    (user_dir / "usercustomize.py").write_text(
        "import os\nkeys = 'CapPrm', 'CapBnd', 'NoNewPrivs', 'Seccomp:'\n"
        "seen = [line.split()[1] for line in open('/proc/self/status') if line.startswith(keys)]\n"
        "few = sum(name.isdigit() for name in os.listdir('/proc')) <= 3\n"
        "masked = not open('/proc/cmdline').read()\n"
    )
    job = {"code": "from usercustomize import *\nprint(*map(int, seen), few, masked)"}
    result = run_job(anyone, job, "--mount", f"{user_dir}:/own", "--env", "PYTHONPATH=/own")
    assert (result["stdout"], result["warm"]) == ("0 0 1 2 True True\n", True)


def test_start_up_code_is_held_to_the_memory_limit(anyone, user_dir):
    user_dir.chmod(0o755)
    (user_dir / "usercustomize.py").write_text("import time\nx = b'x' * (300 << 20)\ntime.sleep(5)")
    result = run_job(
        anyone, {"code": ""}, "--mount", f"{user_dir}:/own", "--env", "PYTHONPATH=/own"
    )
    assert (result["status"], "warm" in result) == ("out_of_memory", False)


def test_measuring_a_jobs_sockets_does_not_cost_it_the_slot(user_cli):
    """With no cgroup the guest asks the kernel about sockets, such as asyncio's, as a job runs."""
    holds = "import _socket, os, time\nheld = [_socket.socketpair() for _ in range(100)]\n"
    jobs = [{"code": f"{holds}time.sleep(0.0{ms})\nos._exit(0)"} for ms in range(40, 60)]
    results = in_turn(user_cli, jobs)
    assert {result["status"] for result in results} == {"ok"}
    assert ["reused" in result for result in results] == [False] + [True] * 19


def test_a_full_batch_forks_on_each_jobs_cpu_and_leaves_the_guest_free(cli):
    two = set(sorted(os.sched_getaffinity(0))[:2])
    if len(two) < 2:
        pytest.skip("needs two CPUs")
    code = (
        "import os, time\ntime.sleep(0.02)\nprint(*(len(os.sched_getaffinity(n)) for n in (0, 1)))"
    )
    on_two = {"preexec_fn": lambda: os.sched_setaffinity(0, two)}
    with cli.popen("batch", "-", "--jobs", 2, "--quiet", **PIPES, **on_two) as batch:

        def pinned_templates():
            batch.stdin.write(lines([{"code": code}] * 8))
            batch.stdin.flush()
            assert {json.loads(batch.stdout.readline())["stdout"] for _ in range(8)} == {"1 2\n"}
            return [
                pid
                for keeper in children(batch.pid)
                for holder in children(keeper)
                for pid in children(holder)
                if is_python(pid) and len(os.sched_getaffinity(pid)) == 1
            ]

        wait_until(pinned_templates, "a template to move to its job's CPU")
        batch.stdin.close()
