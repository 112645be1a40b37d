"""A warm start is as confined as a cold one, and a job cannot tell them apart."""

import json
import operator
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from batch.alike_programs import PROGRAMS
from batch.feeding import lines, run_job, run_jobs, without_measurements
from helpers import PYTHON, needs_root, shared, wait_until
from processes import children, descendants, is_running, signal_each

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

needs_pandas = pytest.mark.skipif(
    subprocess.run(
        [PYTHON, "-c", "import importlib.util as u; exit(not u.find_spec('pandas'))"]
    ).returncode
    != 0,
    reason=f"{PYTHON} has no pandas",
)


def warm_and_cold(cli, jobs, *flags, preload=None):
    warm = run_jobs(cli, jobs, *flags, *(["--preload", preload] if preload else []))
    cold = run_jobs(cli, jobs, *flags, "--cold")
    assert all(result.get("warm") for result in warm)
    assert not any(result.get("warm") for result in cold)
    return [list(map(without_measurements, pair)) for pair in zip(warm, cold)]


def ask(batch, job):
    batch.stdin.write(lines([job]))
    batch.stdin.flush()
    return json.loads(batch.stdout.readline())


@pytest.fixture(scope="module")
def alike(cli):
    jobs = [{"code": code, "stdin": "given\n"} for code, _ in PROGRAMS.values()]
    return dict(zip(PROGRAMS, warm_and_cold(cli, jobs, "--timeout", 60)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_job_cannot_tell(alike, name):
    warm, cold = alike[name]
    assert PROGRAMS[name][1] in cold["stdout"] + cold["stderr"]
    assert warm == cold


def test_an_allocator_of_another_kind_still_starts_warm(cli):
    warm_and_cold(cli, [{"code": "pass"}], "--env", "PYTHONMALLOC=debug")


def test_no_code_is_left_writable(cli):
    code = "print([m for m in open('/proc/self/maps') if 'wx' in m.split()[1]])"
    ((warm, cold),) = warm_and_cold(cli, [{"code": code}])
    assert warm["stdout"] == cold["stdout"] == "[]\n"


def test_an_unprivileged_caller_gets_the_same_warm_starts(user_cli):
    jobs = [{"code": PROGRAMS[name][0]} for name in ("privileges", "process", "multiprocessing")]
    for warm, cold in warm_and_cold(user_cli, jobs, "--timeout", 60):
        assert warm["status"] == "ok"
        assert warm == cold


@pytest.mark.parametrize(("name", "passing"), [("humaneval", 164), ("mbpp-python", 800)])
def test_real_workloads_give_the_same_results(cli, name, passing):
    source = shared(f"workloads/{name}.jsonl").read_bytes().splitlines()
    jobs = [{"code": json.loads(line)["code"]} for line in source]
    # String hashes order sets, and are otherwise drawn anew by each cold start.
    pairs = warm_and_cold(cli, jobs, "--timeout", 60, "--env", "PYTHONHASHSEED=0")
    assert [warm["id"] for warm, cold in pairs if warm != cold] == []
    assert abs(sum(warm["status"] == "ok" for warm, _ in pairs) - passing) <= 2


@pytest.mark.parametrize(("group", "profile"), [("small", "hardened"), ("tools", "agent")])
def test_ordinary_programs_run_warm(cli, group, profile):
    paths = sorted(shared(f"cases/{group}").glob("*.py"))
    jobs = [{"code": path.read_text()} for path in paths]
    results = run_jobs(cli, jobs, "--profile", profile, "--timeout", 120, "--jobs", 4)
    for path, result in zip(paths, results):
        expected = path.with_suffix(".out").read_text()
        assert (result["status"], result["stdout"]) == ("ok", expected), (path, result["stderr"])
        assert result["warm"]


LIMITS = {
    "memory": "x = bytearray(b'x') * (256 << 20)",
    "pids": "import os, time\nfor _ in range(99):\n    os.fork() or time.sleep(99)",
    "fsize": "open('big', 'wb').write(bytes(9 << 20))",
    "workspace": "for n in range(9):\n    open(str(n), 'wb').write(bytes(7 << 20))",
    "output": "print('x' * (2 << 20))",
}


def test_every_limit_holds(cli):
    jobs = [{"code": code} for code in LIMITS.values()]
    jobs.append({"code": "while True: pass", "timeout": 0.2})
    for limit, (warm, cold) in zip([*LIMITS, "wall"], warm_and_cold(cli, jobs, "--timeout", 60)):
        assert limit in warm["limits_hit"]
        if limit == "wall":  # its hint says how busy the host was
            del warm["hints"], cold["hints"]
        assert warm == cold


def test_jobs_share_no_namespace_and_no_state(cli):
    code = (
        "import os, sys, socket\n"
        "print(hasattr(sys, 'mark'), os.listdir('/tmp'), os.listdir('/dev/shm'), os.listdir())\n"
        "sys.mark = [open(f'{folder}/mark', 'w').close() for folder in ('/tmp', '/dev/shm', '.')]\n"
        "with socket.create_server(('127.0.0.1', 8000)):\n    __import__('time').sleep(0.05)"
    )
    for result in run_jobs(cli, [{"code": code}] * 6, "--jobs", 3):
        assert (result["status"], result["stdout"]) == ("ok", "False [] [] ['main.py']\n")


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_no_job_can_change_the_root_that_jobs_share(request, who):
    code = """
import errno, os
def refusal(change, *args):
    try:
        change(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
print({refusal(os.mkdir, folder + '/mark') for folder in ('', '/etc', '/dev', '/.sandbox/bin')})
print(refusal(os.chmod, '/etc/passwd', 0o666), refusal(os.rename, '/etc/hosts', '/etc/mark'))
print(os.stat('/').st_dev)
"""
    first, second = run_jobs(request.getfixturevalue(who), [{"code": code}] * 2, "--jobs", 1)
    assert first["stdout"] == second["stdout"]
    assert first["warm"] and first["stdout"].startswith("{'EROFS'}\nEROFS EROFS\n")


@pytest.mark.parametrize("mounting", [False, True])
def test_a_warm_job_has_the_files_and_mounts_of_a_cold_one(user_cli, user_dir, mounting):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", user_dir / "env"], check=True)
    (user_dir / "file").touch()
    code = """
import os, sys
print(sys.prefix, open('/etc/passwd').read())
print([line.split()[4:6] for line in open('/proc/self/mountinfo')])
for folder, folders, files in os.walk('/'):
    folders[:] = sorted(set(folders) - {'usr', 'proc'})
    print(folder, folders, sorted(files))
"""
    flags = ["--python", user_dir / "env/bin/python", "--mount", f"{user_dir}/file:/in/a/file"]
    flags += ["--mount", f"{user_dir}/env/bin:/tmp/b/c"]
    [(warm, cold)] = warm_and_cold(user_cli, [{"code": code}], *flags * mounting)
    assert ("/in/a [] ['file']" if mounting else "/.sandbox/bin [] ['python']") in cold["stdout"]
    assert warm == cold


@needs_root
def test_what_the_host_mounts_later_does_not_reach_the_shared_root(cli):
    script = f"""
        mount --make-rshared /
        coproc {cli.argv[0]} batch - --quiet
        ask() {{ echo "$1" >&${{COPROC[1]}}; read -r result <&${{COPROC[0]}}; echo "$result"; }}
        job='{{"code": "print(__import__(\\"os\\").path.ismount(\\"/usr/share/doc\\"))"}}'
        ask "$job"
        mount -t tmpfs late /usr/share/doc
        ask "$job"
        {cli.argv[0]} run --json -- mountpoint /usr/share/doc
    """
    done = subprocess.run(["unshare", "--mount", "bash", "-ec", script], capture_output=True)
    *warm, control = map(json.loads, re.split(rb"(?<=\}\n)(?=\{)", done.stdout))
    assert [(result["warm"], result["stdout"]) for result in warm] == [(True, "False\n")] * 2
    assert control["status"] == "ok"


def test_random_state_is_fresh(cli):
    code = (
        "import random, uuid, tempfile, ssl, multiprocessing as m\n"
        "print(random.random(), uuid.uuid4(), tempfile.mktemp(), ssl.RAND_bytes(8).hex(),"
        " m.current_process().authkey.hex())"
    )
    preload = "random,uuid,tempfile,ssl,multiprocessing"
    words = [r["stdout"].split() for r in run_jobs(cli, [{"code": code}] * 4, "--preload", preload)]
    assert len({word for line in words for word in line}) == 20


@needs_pandas
def test_preloaded_numpy_and_pandas_work_with_fresh_random_state(cli):
    code = (
        "import sys\nprint('pandas' in sys.modules)\nimport numpy as np, pandas as pd\n"
        "print(pd.Series(np.linalg.solve(np.eye(200), np.ones(200))).sum(), np.random.rand())"
    )
    results = run_jobs(cli, [{"code": code}] * 4, "--preload", "numpy, pandas")
    assert all(result["stdout"].startswith("True\n200.0 0.") for result in results), results
    assert len({result["stdout"] for result in results}) == 4


def test_jobs_share_the_hash_seed_as_documented(cli):
    jobs = [{"code": "print(hash('a'))"}] * 3
    assert len({result["stdout"] for result in run_jobs(cli, jobs)}) == 1
    assert len({result["stdout"] for result in run_jobs(cli, jobs, "--cold")}) == 3


def test_a_job_that_could_tell_starts_cold(cli):
    code = "import json, sys\nprint(hasattr(json, 'own'), sys.flags.optimize)"
    extras = [
        {"files_in": {"data.csv": "", "json.txt": "", "helper.py": ""}, "limits": {"pids": 9}},
        {"files_in": {"json.py": "own = 1"}},
        {"files_in": {"json/__init__.py": "own = 1"}},
        {"env": {"PYTHONOPTIMIZE": "1"}},
    ]
    results = run_jobs(cli, [{"code": code, **extra} for extra in extras], "--preload", "json")
    assert [(result["stdout"], "warm" in result) for result in results] == [
        ("False 0\n", True),
        ("True 0\n", False),
        ("True 0\n", False),
        ("False 1\n", False),
    ]


@pytest.fixture
def with_module(user_dir):
    """A function from a module's text to the flags that preload it."""

    def flags(text):
        user_dir.chmod(0o755)
        (user_dir / "own.py").write_text(text)
        return ["--mount", f"{user_dir}:/own", "--env", "PYTHONPATH=/own", "--preload", "own"]

    return flags


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("import os\nos.abort()", "ended"),
        ("log = open('/tmp/log', 'w')", "/tmp/log is left open"),
        ("import mmap\narea = mmap.mmap(-1, 4096)", "shared memory"),
        ("import threading as t\nt.Thread(target=t.Event().wait).start()", "thread"),
    ],
)
def test_a_module_that_cannot_be_preloaded_is_refused(cli, with_module, text, said):
    done = cli("batch", "-", *with_module(text), input='{"code": ""}')
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


def test_a_preloaded_module_sees_the_sandbox_and_not_the_host(cli, with_module, tmp_path):
    text = (
        "import os, socket\nprint('noise' * 99999)\n"
        f"seen = os.path.exists('{tmp_path}'), 'SECRET' in os.environ, socket.if_nameindex()"
    )
    job = {"code": "import own\nprint(own.seen)"}
    env = {**os.environ, "SECRET": "1"}
    done = cli("batch", "-", *with_module(text), input=lines([job]), env=env)
    assert re.match(r"\(False, False, \[\(1, 'lo'\)", json.loads(done.stdout)["stdout"])


def test_a_socket_that_a_preloaded_module_closed_does_not_cost_the_slot(cli, with_module):
    """if_nameindex() uses a netlink socket, which the kernel counts for a while after close()."""
    flags = with_module("import socket\nsocket.if_nameindex()")
    jobs = [{"code": "import time\ntime.sleep(0.05)"}] * 6
    results = run_jobs(cli, jobs, "--jobs", 1, *flags)
    assert all(result.get("warm") for result in results)
    assert ["reused" in result for result in results] == [False] + [True] * 5


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        (["--env", "PYTHONPATH=/own"], "/own"),
        ([], "/work/.local/lib/python{}/site-packages"),
    ],
)
def test_mounted_start_up_code_is_under_the_filter(cli, user_dir, flags, place):
    user_dir.chmod(0o755)
    (user_dir / "usercustomize.py").write_text(
        "confined = 'Seccomp:\\t2' in open('/proc/self/status').read()"
    )
    version = run_job(cli, {"code": "import sys\nprint(*sys.version_info[:2], sep='.', end='')"})
    mount = f"{user_dir}:{place.format(version['stdout'])}"
    job = {"code": "import sys\nprint(sys.modules['usercustomize'].confined)"}

    def confined(*more):
        return run_job(cli, job, *flags, "--mount", *more)["stdout"]

    assert confined(mount, "--preload", "os") == "True\n"
    assert confined(mount) == "True\n"
    assert confined(f"{mount}:rw", "--preload", "os") == "True\n"


def test_jobs_go_on_cold_when_the_template_is_lost(cli):
    with cli.popen("batch", "-", stderr=subprocess.PIPE, **PIPES) as batch:
        assert ask(batch, {"code": "pass"})["warm"]
        template = descendants(batch.pid)
        signal_each(reversed(template), signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, template)), "the template to end")
        result = ask(batch, {"code": "print(1)"})
        said = batch.communicate()[1]
    assert (result["stdout"], "warm" in result) == ("1\n", False)
    assert "jobs now start cold" in said


def settled_template(batch):
    """A slot's keeper, holder, guest and template: all but the guest's and the template's forks."""
    ask(batch, {"code": "pass"})
    keeper, holder = descendants(batch.pid)[:2]
    return [keeper, holder, *children(holder)]


def test_many_jobs_leave_no_process_or_descriptor(cli):
    def held():
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in (batch.pid, *template)]

    with cli.popen("batch", "-", "--jobs", 1, **PIPES) as batch:
        template = settled_template(batch)
        # The reset goes on after the answer, and for a moment holds fewer than it does at rest.
        samples = [time.sleep(0.05) or held() for _ in range(10)]
        before = [max(counts) for counts in zip(*samples, strict=True)]
        for _ in range(50):
            ask(batch, {"code": "import os, time\nos.fork() or time.sleep(99)"})
        assert settled_template(batch) == template
        wait_until(lambda: all(map(operator.le, held(), before)), "their descriptors to close")
    assert not any(map(is_running, template))


def test_another_back_end_says_that_preload_does_nothing(cli):
    flags = ["--profile", "subprocess", "--preload", "json"]
    assert "warm" not in run_job(cli, {"code": "pass"}, *flags)
    assert "--preload has no effect" in cli("batch", "-", *flags).stderr


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_the_rest_of_the_policy_reaches_a_warm_job(request, who, user_dir):
    code = (
        "import os, resource\nassert open('/data/mark').read()\n"
        "print(os.getuid(), os.getgid(), resource.getrlimit(resource.RLIMIT_STACK)[0])\n"
        "print(sorted(name for name in os.environ if name.endswith('PROXY')), os.environ['A'])"
    )
    (user_dir / "mark").write_text("x")
    flags = ["--mount", f"{user_dir}:/data", "--user", "1234:99", "--stack", "32m"]
    flags += ["--env", "A=b", "--allow-host", "allowed.test"]
    [(warm, cold)] = warm_and_cold(request.getfixturevalue(who), [{"code": code}], *flags)
    assert warm["stdout"].startswith(f"1234 99 {32 << 20}\n[")
    assert "'HTTPS_PROXY'" in warm["stdout"]
    assert warm == cold


def test_a_warm_job_has_the_network_that_its_policy_names(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = {"code": f"import socket\nsocket.create_connection({listener.getsockname()})"}
        control, guarded = run_job(cli, job, "--network", "full"), run_job(cli, job)
    assert (control["warm"], control["status"]) == (True, "ok")
    assert guarded["warm"]
    assert "ConnectionRefusedError" in guarded["stderr"]


def test_the_template_has_no_privilege(cli):
    with cli.popen("batch", "-", **PIPES) as batch:
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in settled_template(batch)]
    interpreters = [text for text in statuses if text.startswith("Name:\tpython3")]
    assert interpreters
    for text in interpreters:
        assert re.search(r"CapPrm:\t0+\n.*CapBnd:\t0+\n.*NoNewPrivs:\t1", text, re.DOTALL)
        assert "Uid:\t0\t" not in text
