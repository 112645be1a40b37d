"""Overlay mounts, a writable root and storage on disk, for root and for an ordinary user."""

import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from agent_sandbox import Sandbox
from helpers import Command, wait_until
from processes import children


class Caller(Command):
    """The command, with a folder of its user's own and a cache in it."""

    def __init__(self, command, home):
        super().__init__(*command.argv, uid=command.uid, cwd=home)
        self.options["env"] = {**os.environ, "XDG_CACHE_HOME": str(home / ".cache")}
        self.home = home

    def sh(self, script, *flags):
        return self.result(*flags, "--", "sh", "-ec", script)

    def output(self, script, *flags):
        result = self.sh(script, *flags)
        assert result["status"] == "ok", result
        return result["stdout"]

    def stored(self):
        return list(self.home.glob(".cache/agent-sandbox/storage/*"))

    def project(self):
        folder = self.home / "project"
        (folder / "src").mkdir(parents=True)
        (folder / "src/a").write_text("old\n")
        (folder / "gone").write_text("")
        for path in (folder, *folder.rglob("*")):
            os.chown(path, self.uid, self.uid if os.geteuid() == 0 else -1)
        return folder


@pytest.fixture(params=["root", "user"])
def caller(request, cli, user_cli, user_dir):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("needs root")
    return Caller(cli if request.param == "root" else user_cli, user_dir)


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_an_overlay_takes_every_kind_of_write_and_the_host_keeps_its_folder(caller, storage):
    project = caller.project()
    before = tree(project)
    script = """cd /repo; echo new >> src/a; cat src/a; rm gone; mv src lib; mkdir src; ls . src
        cat /proc/self/mountinfo"""
    said = caller.output(script, "--storage", storage, "--mount", f"{project}:/repo:overlay")
    assert said.startswith("old\nnew\n.:\nlib\nsrc\n\nsrc:\n")
    assert tree(project) == before
    assert str(caller.home) not in said
    assert caller.stored() == []

    said = caller.output(script, "--mount", f"{project}:/repo:rw")
    assert tree(project) != before
    assert str(caller.home) in said


def test_a_socket_and_a_fifo_in_an_overlay_lead_nowhere(caller):
    project = caller.project()
    code = """
import os, socket, sys
os.chdir(sys.argv[1])
print(socket.socket(socket.AF_UNIX).connect_ex("socket") == 0)
os.write(os.open("fifo", os.O_RDWR), b"out")
"""
    os.mkfifo(project / "fifo")
    reader = os.open(project / "fifo", os.O_RDWR | os.O_NONBLOCK)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(project / "socket"))
        listener.listen()
        for name in ("socket", "fifo"):
            (project / name).chmod(0o666)
        inside = caller.result(
            "--mount", f"{project}:/repo:overlay", "--", "python3", "-c", code, "/repo"
        )
        assert (inside["status"], inside["stdout"]) == ("ok", "False\n")
        with pytest.raises(BlockingIOError):
            os.read(reader, 3)
        bare = caller.result(
            "--profile", "subprocess", "--", "/usr/bin/python3", "-c", code, project
        )
        assert bare["stdout"] == "True\n"
        assert os.read(reader, 3) == b"out"
    os.close(reader)


def test_in_memory_every_layer_shares_the_workspaces_bound(caller):
    script = "for at in /etc ~ /repo /work; do head -c 3M /dev/zero > $at/f; echo $at; done"
    mount = f"{caller.project()}:/repo:overlay"
    flags = ["--writable-root", "--home", "/home/me", "--mount", mount, "--workspace", "10m"]
    result = caller.sh(script, *flags)
    assert result["stdout"] == "/etc\n/home/me\n/repo\n"
    assert result["limits_hit"] == ["workspace"]
    assert result["enforced"]["workspace"] == "tmpfs"


def test_root_inside_writes_the_root_and_has_no_other_power(caller):
    script = """id -un; mkdir -m 555 /opt; echo x > /opt/f; chown 7:7 /opt/f; echo y >> /etc/hosts
        for try in 'touch /usr/f' 'touch /dev/f' 'mknod /opt/disk b 8 0' 'mount -t tmpfs x /opt' \\
            'unshare -U true' 'cat /proc/1/environ' 'ls /proc/1/root/' 'chroot / true' \\
            'hostname other' 'tee /proc/sys/kernel/hostname' 'mv /proc /p' 'mv /dev /d'
        do $try < /dev/null > /dev/null 2>&1 && echo "could $try"; done
        awk '{ print $2 }' /proc/self/uid_map"""
    result = caller.sh(script, "--writable-root", "--user", "0")
    name, host_uid = result["stdout"].splitlines()
    assert name == "root"
    assert int(host_uid) != 0
    assert result["enforced"]["user"] == "root-inside-only"
    assert "readonly_root" not in result["enforced"]
    assert caller.output("ls /opt 2>&- || echo gone", "--writable-root") == "gone\n"
    assert "Read-only" in caller.sh("mkdir /opt")["stderr"]


def test_files_on_disk_are_not_charged_to_memory(caller):
    script = "head -c 48M /dev/zero > big; head -c 48M /dev/zero > /tmp/big; sleep 0.1; echo done"
    flags = ["--memory", "64m", "--workspace", "200m", "--tmp", "200m", "--fsize", "none"]
    result = caller.sh(script, *flags, "--storage", "disk")
    assert (result["stdout"], result["enforced"]["workspace"]) == ("done\n", "watchdog")
    assert "memory" in caller.sh(script, *flags)["limits_hit"]


FILLERS = {
    "plain": "fill(open('f', 'wb'))",
    "tmp": "fill(open('/tmp/f', 'wb'))",
    "closed folder": "os.mkdir('d'); f = open('d/f', 'wb'); os.chmod('d', 0); fill(f)",
    "deleted": "f = open('f', 'wb'); os.unlink('f'); fill(f)",
    "reserved": "os.posix_fallocate(os.open('f', os.O_RDWR | os.O_CREAT), 0, 24 << 20)",
}


@pytest.mark.parametrize("way", FILLERS)
def test_the_bound_on_disk_holds(caller, way):
    code = f"""
import os, time
def fill(file):
    global kept; kept = file
    file.write(bytes(24 << 20))
{FILLERS[way]}
time.sleep(float(os.environ["WAIT"]))
"""
    flags = ["--storage", "disk", "--fsize", "none", "--timeout", "60", "--code", code]
    result = caller.result(*flags, "--workspace", "8m", "--env", "WAIT=50")
    assert (result["limits_hit"], result["timed_out"]) == (["workspace"], False)
    assert caller.stored() == []
    if way == "closed folder":  # which is no offence in itself
        assert caller.result(*flags, "--workspace", "64m", "--env", "WAIT=0")["status"] == "ok"


def test_under_a_low_file_size_limit_no_file_is_made_past_the_bound_on_disk(caller):
    code = """
import os
for n in range(24):
    fd = os.open(str(n), os.O_WRONLY | os.O_CREAT)
    os.write(1, b"x")
    os.write(fd, bytes(1 << 20))
"""
    flags = ["--storage", "disk", "--fsize", "1m", "--code", code]
    result = caller.result(*flags, "--workspace", "8m")
    assert result["limits_hit"][0] == "workspace" and len(result["stdout"]) <= 8
    assert len(caller.result(*flags, "--workspace", "64m")["stdout"]) == 24


def test_an_open_sandbox_outlives_a_command_that_overfills_its_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Sandbox().open(storage="disk", workspace="8m", fsize="none", timeout=60) as box:
        assert "workspace" in box.exec("head -c 24M /dev/zero > big; sleep 50").limits_hit
        cleared = box.exec("sleep 0.1; rm big; head -c 1M /dev/zero > small")
        assert (cleared.status, list(cleared.limits_hit)) == ("ok", [])


@pytest.mark.parametrize("then", [["cleanup", "--backend", "native"], ["run", "--", "true"]])
def test_storage_goes_after_a_crash_and_a_live_one_stays(caller, then):
    script = "mkdir -m 0 closed; cp /bin/true t; chmod u+s t; echo up; read x"
    line = ["run", "-i", "--storage", "disk", "--timeout", "600", "--", "sh", "-c", script]
    with caller.popen(*line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"up\n"
        caller(*then)
        (folder,) = caller.stored()
        assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
        run.send_signal(signal.SIGSTOP)
        (keeper,) = children(run.pid)
        (init,) = children(keeper)
        guest = Path(f"/proc/{init}/ns/mnt")
        os.kill(keeper, signal.SIGKILL)
        run.kill()
    wait_until(lambda: not guest.exists(), "the sandbox to die")
    assert caller.stored() == [folder]
    assert caller(*then).returncode == 0
    assert caller.stored() == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--user", "0"], "--writable-root"),
        (["--storage", "tape"], "memory or disk"),
        (["--mount", "/etc/passwd:/f:overlay"], "not a folder"),
        (["--backend", "landlock", "--writable-root"], "cannot honour --writable-root"),
        (["--backend", "landlock", "--storage", "disk"], "cannot honour --storage disk"),
        (["--profile", "subprocess", "--mount", "/usr:/u:overlay"], "cannot honour"),
    ],
)
def test_what_cannot_be_had_is_refused_by_name(cli, flags, words):
    done = cli("run", *flags, "--", "true")
    assert done.returncode == 125
    assert words in done.stderr


def test_etc_has_what_packages_installed_and_takes_a_mount(caller):
    if not Path("/var/lib/dpkg/status").exists():
        pytest.skip("needs dpkg's list of configuration files")
    (caller.home / "ca.pem").write_text("mine\n")
    script = "cat /etc/debian_version /etc/ssl/certs/mine.pem; ls /etc/machine-id /etc/fstab 2>&-"
    result = caller.sh(script, "--mount", f"{caller.home}/ca.pem:/etc/ssl/certs/mine.pem")
    assert result["stdout"] == Path("/etc/debian_version").read_text() + "mine\n"
