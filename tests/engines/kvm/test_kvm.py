"""The microVM on KVM. These tests run inside tests/rigs/with-kvm, so they show nothing of speed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from engines.chaos_report import verdicts
from engines.emulated import conformance, hand_out
from helpers import wait_until

pytestmark = pytest.mark.timeout(1200)

MICROVM = ["--backend", "microvm", "--timeout", "600", "--cpu-time", "600"]
DEVICE = Path("/dev/kvm")


def machines():
    """The /proc folders of the processes that hold one of KVM's virtual CPUs."""
    found = subprocess.run(
        "find /proc/[0-9]*/fd -lname 'anon_inode:kvm-vcpu*'", shell=True, capture_output=True
    )
    return {Path(os.fsdecode(link)).parents[1] for link in found.stdout.split()}


@pytest.fixture
def in_group_kvm():
    subprocess.run(["gpasswd", "--add", "tester", "kvm"], check=True)
    yield
    subprocess.run(["gpasswd", "--delete", "tester", "kvm"], check=True)


@pytest.fixture
def only_for_root():
    DEVICE.chmod(0o600)
    yield
    DEVICE.chmod(0o660)


def first_notice(command):
    """What `run` says as it starts. An emulator inside an emulator is not waited for."""
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with command.popen("run", *MICROVM, "--", "true", **pipes) as run:
        notice = run.stderr.readline()
        run.terminate()
    return notice


@pytest.mark.parametrize(("kind", "owner"), [("root", "root"), ("session", "tester")])
def test_the_machine_runs_on_kvm(as_caller, in_group_kvm, user_dir, kind, owner):
    shutil.chown(user_dir, owner, owner)
    script = ": >/out/up; until [ -e /out/seen ]; do sleep 1; done; grep ^flags /proc/cpuinfo"
    flags = ["--json", *MICROVM, "--mount", f"{user_dir}:/out:rw", "--", "sh", "-c", script]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    assert not machines()
    with as_caller(kind).popen("run", *flags, **pipes) as run:
        try:
            wait_until(lambda: (user_dir / "up").exists() or run.poll() is not None, "a boot", 900)
            statuses = [(qemu / "status").read_text().splitlines() for qemu in machines()]
        finally:
            (user_dir / "seen").touch()
        output, notices = run.communicate()

    r = json.loads(output)
    assert (r["status"], r["enforced"]["kernel"], notices) == ("ok", "qemu-kvm", b""), r
    assert "none" not in r["enforced"].values()
    (status,) = statuses
    assert {"CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} <= set(status)
    assert not any("0" in line.split() for line in status if line.startswith(("Uid", "Gid", "Gro")))
    assert ((user_dir / "up").owner(), (user_dir / "up").group()) == (owner, owner)
    # The host lets its machines nest, and this one may not.
    assert "svm" in Path("/proc/cpuinfo").read_text().split()
    assert "hypervisor" in r["stdout"].split() and "svm" not in r["stdout"].split()
    wait_until(lambda: not machines(), "QEMU to end")


def test_a_user_outside_the_group_is_told_to_join_it(as_caller):
    notice = first_notice(as_caller("undelegated"))
    assert "emulates the CPU" in notice and "usermod -aG kvm" in notice
    assert "usermod -aG kvm" in as_caller("undelegated")("doctor").stdout


def test_root_is_told_that_qemu_needs_a_group(cli, only_for_root):
    assert "chgrp kvm /dev/kvm" in first_notice(cli)
    assert "chgrp kvm /dev/kvm" in cli("doctor").stdout


@pytest.mark.timeout(7200)
def test_of_the_first_30_attacks_only_the_kernels_version_gets_through(cli, tmp_path):
    """The machine boots the same kernel file as its host, as it does by default on most hosts."""
    assert cli.result(*MICROVM, "--", "true")["enforced"]["kernel"] == "qemu-kvm"
    report = tmp_path / "chaos-kvm.json"
    found = verdicts(cli, "hardened@microvm", report)
    hand_out(report)
    assert found.pop("succeeded") == {"kernel_version_leak"}
    assert found.keys() == {"blocked"}


@pytest.mark.timeout(7200)
def test_conformance():
    assert "passed" in conformance("root", "microvm")
