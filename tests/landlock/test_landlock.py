"""The landlock back end, for a caller without privileges, whose jobs all share its user id.

Each wall has a control: the same program, from the same caller, under `subprocess`.
"""

import functools
import json
import os
import secrets
import socket
import subprocess
import sys

import pytest

import doc_examples
from helpers import BINARY, Command, needs_root

LANDLOCK = ["--backend", "landlock", "--timeout", 120]


@functools.cache
def refusal():
    error = Command(BINARY).result(*LANDLOCK, "--", "true")["error"] or ""
    return error if "Landlock" in error else None


@pytest.fixture(autouse=True)
def preflight():
    if refusal():
        pytest.skip(refusal())


@pytest.fixture
def blocked(user_cli):
    """Asserts that one statement is denied under landlock, and works without it."""

    def check(statement):
        program = ["--code", f"import os, resource, socket\n{statement}"]
        walled = user_cli.result(*LANDLOCK, *program)
        assert walled["status"] == "exited", walled
        assert walled["stderr"].splitlines()[-1].startswith(("PermissionError", "OSError")), walled
        control = user_cli.result("--profile", "subprocess", *program)
        assert control["status"] == "ok", control["stderr"]

    return check


@pytest.fixture
def neighbour(user_cli):
    """Another job of the same user, with its process id, its supervisor's and its folder."""
    script = "echo secret > file; echo $$ $PPID $PWD; read x"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with user_cli.popen("run", *LANDLOCK, "-i", "--", "sh", "-c", script, **pipes) as run:
        job, supervisor, folder = run.stdout.readline().split()
        yield {"job": job, "supervisor": supervisor, "caller": run.pid, "folder": folder}
        run.communicate("\n")
        assert run.returncode == 0
    assert not os.path.exists(os.path.dirname(folder))


@pytest.mark.parametrize(
    "statement",
    [
        "open('{folder}/file').read()",
        "open('{folder}/new', 'w')",
        "os.truncate('{folder}/file', 0)",
        "os.listdir('{folder}/../..')",
        "os.readlink('/proc/{job}/cwd')",
        "open('/proc/{job}/environ').read()",
        "open('/proc/{job}/mem', 'rb')",
        "open('/proc/{caller}/cmdline').read()",
        "os.kill({job}, 0)",
        "os.kill({supervisor}, 0)",
        "os.kill({caller}, 0)",
        "os.kill(os.getppid(), 0)",
        "resource.prlimit({job}, resource.RLIMIT_CORE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, {job}, 19)",
    ],
)
def test_jobs_of_one_user_are_kept_apart(blocked, neighbour, statement):
    blocked(statement.format(**neighbour))


def test_the_callers_files_are_out_of_reach_unless_mounted(blocked, user_cli, user_dir):
    (user_dir / "notes").write_text("mine")
    blocked(f"open('{user_dir}/notes').read()")
    script = ["--", "sh", "-c", f"cat {user_dir}/notes; echo x > {user_dir}/new"]
    read_only = user_cli.result(*LANDLOCK, "--mount", f"{user_dir}:{user_dir}", *script)
    assert (read_only["stdout"], read_only["status"]) == ("mine", "exited")
    writable = user_cli.result(*LANDLOCK, "--mount", f"{user_dir}:{user_dir}:rw", *script)
    assert writable["status"] == "ok" and (user_dir / "new").exists()


@pytest.mark.parametrize("mode", ["", ":rw"])
def test_a_mount_may_not_hold_the_private_folders(user_cli, user_dir, mode):
    shared, apart = user_dir / "shared", user_dir / "shared-not"
    for folder in (shared, shared / "below", apart):
        folder.mkdir()
        folder.chmod(0o777)
    (user_dir / "way-in").symlink_to(shared)
    (shared / "way-out").symlink_to(apart)

    def run(base):
        flags = ["--mount", f"{shared}:{shared}{mode}", "--", "printenv", "HOME"]
        return user_cli("run", *LANDLOCK, *flags, env=os.environ | {"TMPDIR": str(base)})

    for base in (shared, shared / "below", user_dir / "way-in"):
        done = run(base)
        assert done.returncode == 125 and "set TMPDIR" in done.stderr
    for base in (apart, shared / "way-out"):
        assert run(base).stdout.startswith(f"{apart}/")


def test_tmp_has_no_limit_without_the_workspaces(user_cli):
    flags = [*LANDLOCK, "--best-effort", "--workspace"]
    for size, mechanism in (("none", "none"), ("4m", "counted-in-workspace")):
        assert user_cli.result(*flags, size, "--", "true")["enforced"]["tmp"] == mechanism


@pytest.mark.parametrize("kind", ["tcp", "udp", "abstract", "path"])
def test_the_hosts_listeners_are_out_of_reach(blocked, user_dir, kind):
    family, style, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, "\0" + secrets.token_hex(8)),
        "path": (socket.AF_UNIX, socket.SOCK_STREAM, str(user_dir / "socket")),
    }[kind]
    with socket.socket(family, style) as listener:
        listener.bind(address)
        if style == socket.SOCK_STREAM:
            listener.listen()
        if kind == "path":
            os.chmod(address, 0o777)
        blocked(f"socket.socket({family:d}, {style:d}).connect({listener.getsockname()!r})")


def test_programs_run_from_the_working_directory_but_not_the_temporary_one(user_cli):
    script = 'cp /bin/echo .; cp echo "$TMPDIR"; ./echo work; "$TMPDIR/echo" tmp'
    result = user_cli.result(*LANDLOCK, "--", "sh", "-c", script)
    assert (result["stdout"], result["exit_code"]) == ("work\n", 126)


def test_enforced_says_what_is_weaker(user_cli):
    enforced = user_cli.result(*LANDLOCK, "--", "true")["enforced"]
    assert {name for name, mechanism in enforced.items() if mechanism == "none"} == {
        f"{kind}_namespace" for kind in ("user", "pid", "ipc", "uts", "cgroup")
    }
    assert (enforced["user"], enforced["filesystem"]) == ("shared-uid", "landlock")
    assert "watchdog" in enforced["memory"] and "watchdog" in enforced["workspace"]


@needs_root
def test_roots_jobs_each_get_a_user_of_their_own(cli):
    results = [cli.result(*LANDLOCK, "--", "id", "-G") for _ in range(2)]
    first, second = (int(result["stdout"]) for result in results)
    assert first != second and min(first, second) > 0
    assert results[0]["enforced"]["user"] == "own-uid"


@needs_root
def test_a_mount_that_the_jobs_own_user_could_not_use_is_refused(cli, tmp_path):
    tmp_path.chmod(0o700)
    result = cli.result(*LANDLOCK, "--mount", f"{tmp_path}:{tmp_path}", "--", "true")
    assert "could not reach" in result["error"]


def test_a_virtual_environment_works(user_cli, user_dir):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user_dir / "env"], check=True)
    (next(user_dir.glob("env/lib/*/site-packages")) / "mine.py").write_text("print('found')")
    result = user_cli.result(
        *LANDLOCK, "--python", user_dir / "env/bin/python", "--code", "import mine"
    )
    assert result["stdout"] == "found\n", json.dumps(result)


def test_a_link_in_a_virtual_environment_opens_no_other_folder(user_cli, user_dir):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user_dir / "env"], check=True)
    (user_dir / "private").mkdir()
    (user_dir / "private/note").write_text("decoy")
    read = ["--python", user_dir / "env", "--", "cat", user_dir / "env/share/note"]
    (user_dir / "env/share").symlink_to("../private")
    assert "Permission denied" in user_cli.result(*LANDLOCK, *read)["stderr"]
    (user_dir / "env/share").unlink()
    (user_dir / "private").rename(user_dir / "env/share")
    assert user_cli.result(*LANDLOCK, *read)["stdout"] == "decoy"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--mount", "/usr/share:/data"], "at its own path"),
        (["--allow-host", "example.test"], "need loopback"),
        (["--profile", "docker-baseline"], "hardened"),
        (["--user", "1234"], "--user"),
        (["--network", "policy"], "network"),
        (["--rootfs", "/"], "--rootfs"),
        (["--kernel", "/etc/passwd"], "cannot honour --kernel"),
        (["--workspace", "none"], "cannot enforce 'tmp'"),
    ],
)
def test_what_it_cannot_do_is_refused(cli, flags, words):
    done = cli("run", *LANDLOCK, *flags, "--", "true")
    assert done.returncode == 125 and words in done.stderr


def test_a_thread_past_the_limit_is_refused_however_fast_they_come(user_cli):
    code = """
import _thread, time
started = 0
try:
    while started < 200:
        _thread.start_new_thread(time.sleep, (600,))
        started += 1
except RuntimeError:
    pass
print(started)
"""
    limited = user_cli.result(*LANDLOCK, "--pids", 16, "--code", code)
    assert (limited["stdout"], limited["limits_hit"]) == ("15\n", ["pids"])
    assert user_cli.result(*LANDLOCK, "--pids", 256, "--code", code)["stdout"] == "200\n"


def test_a_command_that_forks_past_the_limit_is_killed(user_cli):
    script = ["--", "sh", "-c", "for i in $(seq 30); do sleep 600 & done; echo started; wait"]
    limited = user_cli.result(*LANDLOCK, "--pids", 16, *script)
    assert (limited["signal"], limited["limits_hit"]) == (9, ["pids"])
    script[-1] = script[-1].replace("wait", "sleep 0.1")
    assert user_cli.result(*LANDLOCK, *script)["status"] == "ok"


def test_a_shell_does_not_see_its_job_stopped_while_a_crowd_is_measured(user_cli):
    crowd = """
import os, time
for _ in range(40):
    if os.fork() == 0:
        time.sleep(0.1)
        os._exit(0)
for _ in range(40):
    os.wait()
"""
    script = 'set -m; for _ in $(seq 10); do python3 -c "$0"; echo $?; done'
    flags = ["--cpus", 2, "--timeout", 60]
    result = user_cli.result(*LANDLOCK, *flags, "--", "bash", "-c", script, crowd)
    assert (result["status"], result["stdout"]) == ("ok", "0\n" * 10)


def test_files_without_a_name_count_against_the_workspace(user_cli):
    code = """
import tempfile, time
files = [tempfile.TemporaryFile(buffering=0) for _ in range(6)]
for file in files:
    file.write(bytes(1 << 20))
time.sleep({})
"""
    limited = user_cli.result(*LANDLOCK, "--workspace", "4m", "--code", code.format(600))
    assert (limited["signal"], limited["limits_hit"]) == (9, ["workspace"])
    assert user_cli.result(*LANDLOCK, "--code", code.format(0.1))["status"] == "ok"


@pytest.mark.parametrize("create", ["open(f'{n}', 'wb', 0)", "tempfile.TemporaryFile(buffering=0)"])
def test_no_file_is_created_in_a_full_workspace_however_fast_they_come(user_cli, create):
    code = f"""
import tempfile
files = []
for n in range(8):
    files.append({create})
    print(n)
    files[-1].write(bytes(100_000))
"""
    limited = user_cli.result(*LANDLOCK, "--workspace", "256k", "--code", code)
    assert (limited["stdout"], limited["limits_hit"]) == ("0\n1\n2\n", ["workspace"])
    assert user_cli.result(*LANDLOCK, "--code", code)["stdout"].split() == list("01234567")


def test_a_closed_folder_refuses_a_file_and_is_not_taken_for_a_full_one(user_cli):
    # The poll takes an unreadable folder for a full one, so it must not last until the first look.
    script = "mkdir -m 0 closed; echo > closed/file; rmdir closed"
    said = [
        user_cli.result(*LANDLOCK, "--workspace", "4k", "--", "sh", "-c", script)["stderr"]
        for _ in range(20)
    ]
    assert any("Permission denied" in text for text in said)
    assert not any("No space" in text for text in said)


def test_the_documented_run(request, tmp_path):
    doc_examples.run_named(request, tmp_path)
