"""`doctor` finds what is missing, names the fix, and `--fix` installs what it says."""

import json
import platform
import subprocess

import pytest

from helpers import BINARY, ROOT, needs_root


def checks(output):
    return {check["name"]: check for check in json.loads(output)["checks"]}


def test_a_fit_host_passes_and_an_absent_engine_gets_a_fix(cli, no_engines):
    done = cli("doctor", "--json", env=no_engines)
    found = checks(done.stdout)
    assert done.returncode == 0
    assert {found[name]["status"] for name in ("user namespaces", "seccomp", "native")} == {"ok"}
    assert found["docker"]["status"] == "absent"
    assert found["docker"]["fix"]
    assert "runs hardened sandboxes" in cli("doctor", env=no_engines).stdout


def test_without_user_namespaces_it_fails_and_names_the_sysctl(no_engines):
    # The limit belongs to the user namespace that is made here, so the host's is untouched.
    script = 'echo 0 > /proc/sys/user/max_user_namespaces; PATH=$1; exec "$0" doctor --json'
    done = subprocess.run(
        ["unshare", "--map-root-user", "sh", "-ec", script, BINARY, no_engines["PATH"]],
        capture_output=True,
        text=True,
    )
    found = checks(done.stdout)
    assert done.returncode == 1
    assert found["native"]["status"] == found["user namespaces"]["status"] == "failing"
    assert "sysctl -w user.max_user_namespaces" in found["user namespaces"]["fix"]


def test_fix_needs_root(user_cli):
    done = user_cli("doctor", "--fix")
    assert done.returncode == 1
    assert "sudo" in done.stderr


@needs_root
@pytest.mark.parametrize("apparmor", [True, False])
def test_fix_installs_the_launcher_and_loads_its_profile(tmp_path, no_engines, apparmor):
    for folder in ("local", "etc/apparmor.d/abi"):
        (tmp_path / folder).mkdir(parents=True)
    if apparmor:
        (tmp_path / "etc/apparmor.d/abi/4.0").touch()
    parser = tmp_path / "bin/apparmor_parser"
    parser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/loaded\n')
    parser.chmod(0o755)
    script = """mount --bind local /usr/local; mount --bind etc /etc; umask 077
        PATH=$1; "$0" doctor --fix; "$0" doctor --fix"""
    command = ["unshare", "--mount", "sh", "-ec", script, BINARY, no_engines["PATH"]]
    subprocess.run(command, cwd=tmp_path, check=True)

    (launcher,) = (tmp_path / "local/libexec/agent-sandbox").iterdir()
    assert launcher.name.startswith("guest-")
    assert launcher.read_bytes() in BINARY.read_bytes()
    assert launcher.stat().st_mode & 0o7777 == launcher.parent.stat().st_mode & 0o7777 == 0o755
    assert (tmp_path / "loaded").exists() == apparmor
    if apparmor:
        profile = (tmp_path / "etc/apparmor.d/agent-sandbox").read_text()
        assert profile == (ROOT / "packaging/apparmor/agent-sandbox").read_text()
        assert (tmp_path / "loaded").read_text() == "--replace /etc/apparmor.d/agent-sandbox\n"


@needs_root
@pytest.mark.skipif(platform.machine() != "x86_64", reason="microvm is for x86-64")
@pytest.mark.parametrize("place", ["libexec/qemu-kvm", "local/bin/qemu-system-x86_64"])
def test_a_qemu_without_9p_is_refused_by_name(tmp_path, no_engines, place):
    qemu = tmp_path / "usr" / place
    qemu.parent.mkdir(parents=True)
    qemu.write_text("#!/bin/sh\necho 'name \"virtio-blk-device\", bus virtio-bus'\n")
    qemu.chmod(0o755)
    (tmp_path / "usr/bin").mkdir()
    (tmp_path / "usr/bin/qemu-system-x86_64").touch()  # not executable: it hides the host's own
    script = """mount -t overlay -o "lowerdir=$PWD/usr:/usr" overlay /usr
        PATH=$1; exec "$0" doctor --json"""
    command = ["unshare", "--mount", "sh", "-ec", script, BINARY, no_engines["PATH"]]
    microvm = checks(subprocess.check_output(command, cwd=tmp_path))["microvm"]
    assert microvm["status"] == "absent"
    assert microvm["detail"].startswith(f"/usr/{place} was built with no 9p")
    assert "--backend gvisor" in microvm["fix"]
