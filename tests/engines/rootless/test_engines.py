"""Rootless Docker and Podman for a user to whom systemd delegates no CPU controller."""

import contextlib
import os
import re
import subprocess

import pytest

from engines.docker.support import assert_refused, call
from engines.emulated import caller
from engines.rootless.support import FLAGS, Engine
from helpers import BINARY, Command, wait_until

pytestmark = pytest.mark.timeout(1200)

DELEGATED = "memory pids"
FIRST_SUBORDINATE_ID = 200000


@pytest.fixture(scope="module")
def docker(login, busybox):
    call(*caller("session", "systemctl").line("--user", "start", "docker"))
    address = "DOCKER_HOST=unix:///run/user/61235/docker.sock"
    return Engine("docker", busybox, *caller("session", "env").line(address))


@pytest.fixture(scope="module")
def podman(login, busybox):
    return Engine("podman", busybox, *caller("session", "env").argv)


@pytest.fixture(params=["docker", "podman"])
def engine(request):
    return request.getfixturevalue(request.param)


@contextlib.contextmanager
def mount_beneath(folder):
    (folder / "inner").mkdir()
    call("mount", "-t", "tmpfs", "tmpfs", folder / "inner")
    try:
        (folder / "inner/file").write_text("beneath\n")
        yield
    finally:
        call("umount", folder / "inner")


def test_without_a_cpu_controller_the_program_is_pinned(engine):
    widen = "taskset -p 3 $$ >/dev/null; nproc"
    assert engine.plainly(f"taskset -p 1 $$ >/dev/null; nproc; {widen}") == "1\n2"
    r = engine.result(f"cd /sys/fs/cgroup; cat memory.max pids.max cpu.max; {widen}", "--cpus", 1)
    assert (r["status"], r["stdout"].split()) == ("ok", ["134217728", "65", "1"]), r
    limits = [r["enforced"][name] for name in ("memory", "pids", "cpus")]
    assert limits == ["cgroup-v2", "cgroup-v2", "affinity"]
    assert "none" not in r["enforced"].values()


def test_a_fraction_of_a_cpu_cannot_be_pinned(engine):
    done = engine.sh("true", "--cpus", "0.5")
    assert done.returncode == 125 and "'cpus'" in done.stdout + done.stderr


def test_the_advice_for_a_closed_folder_opens_it(engine, folder):
    mount = ["--mount", f"{folder}:/out:rw"]
    # What suits an engine that runs as root: inside, this id is not the folder's owner.
    r = engine.result("touch /out/a", *mount, "--user", folder.stat().st_uid)
    assert "Permission denied" in r["stderr"]
    assert "may not write" in r["notices"] and "--user" not in r["notices"]

    r = engine.result("touch /out/a", *mount)
    (advice,) = re.findall("`(.*)`", r["notices"])
    call(*engine.prefix, *advice.split(), folder)
    r = engine.result("touch /out/a", *mount)
    assert (r["status"], r["notices"]) == ("ok", "")
    assert (folder / "a").stat().st_uid == FIRST_SUBORDINATE_ID + 65534 - 1
    assert "--user 65534" in engine.result("true", *mount, "--user", 1000)["notices"]


def test_docker_makes_what_is_mounted_beneath_read_only(docker, folder):
    script = "cat /in/inner/file; touch /in/inner/new 2>&1; true"
    with mount_beneath(folder):
        r = docker.result(script, "--mount", f"{folder}:/in")
        assert r["stdout"] == "beneath\ntouch: /in/inner/new: Read-only file system\n", r
        as_before_25 = f"--mount=type=bind,src={folder},dst=/in,readonly,bind-recursive=writable"
        assert docker.plainly(script, as_before_25) == "beneath"


def test_an_engine_that_would_leave_it_writable_is_refused(docker, podman, folder):
    old_api = [*docker.prefix, "DOCKER_API_VERSION=1.43"]
    with mount_beneath(folder):
        for name, prefix in [("docker", old_api), ("podman", podman.prefix)]:
            script = ["busybox", "sh", "-c", "touch /in/inner/new && echo written"]
            plain = ["run", "--rm", "--network=none", f"--volume={folder}:/in:ro", *script]
            assert call(*prefix, name, *plain) == "written"
            (folder / "inner/new").unlink()
            ours = ["run", "--backend", name, *FLAGS, "--mount", f"{folder}:/in", "--", "true"]
            assert_refused(Command(*prefix, BINARY)(*ours), "read-only", "inner")


@pytest.fixture
def remapped(busybox):
    """Docker as root, with userns-remap."""
    flags = ["--userns-remap=tester", "--iptables=false", "--bridge=none"]
    with subprocess.Popen(["dockerd", *flags, "--data-root=/tmp/remapped"]) as daemon:
        try:
            wait_until(lambda: Command("docker")("version").returncode == 0, "dockerd", 600)
            yield Engine("docker", busybox, "env")
        finally:
            daemon.terminate()


def test_with_remapped_ids_the_advice_names_the_hosts_id(remapped, folder):
    mount = ["--mount", f"{folder}:/out:rw"]
    r = remapped.result("touch /out/a", *mount)
    assert "Permission denied" in r["stderr"] and "--user" not in r["notices"]
    (owner,) = re.findall(r"its owner to (\d+)", r["notices"])
    os.chown(folder, int(owner), -1)
    r = remapped.result("touch /out/a", *mount)
    assert (r["status"], r["notices"]) == ("ok", "")
