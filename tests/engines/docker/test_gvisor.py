"""What is particular to the gvisor back end. The conformance suite covers the rest."""

import os
import shutil
from pathlib import Path

import pytest

from engines.docker.support import (
    Greeter,
    assert_refused,
    call,
    greeting_from,
    in_rig,
    serving,
    sleeping,
    unique,
)
from helpers import wait_until

pytestmark = in_rig

GVISOR = ["--backend", "gvisor", "--timeout", 120]
FORK_UNTIL_REFUSED = """
import os, subprocess
children = []
try:
    while len(children) < 100:
        children.append(subprocess.Popen(["sleep", "600"]))
except OSError:
    pass
print(len(children))
"""


def runsc_processes():
    def is_runsc(process):
        try:
            return (process / "exe").readlink().name == "runsc"
        except OSError:
            return False

    return list(filter(is_runsc, Path("/proc").glob("[0-9]*")))


def test_the_program_sees_neither_the_hosts_kernel_nor_its_paths(cli, tmp_path):
    program = ["--mount", f"{tmp_path}:/in", "--", "cat", "/proc/version", "/proc/self/mountinfo"]
    inside, control = cli.result(*GVISOR, *program), cli.result("--backend", "native", *program)
    assert (inside["status"], inside["enforced"]["kernel"]) == ("ok", "gvisor")
    for secret in (os.uname().release, tmp_path.name):
        assert secret in control["stdout"] and secret not in inside["stdout"]


def test_processes_are_limited_inside_and_runsc_survives_it(cli):
    r = cli.result(*GVISOR, "--memory", "512m", "--code", FORK_UNTIL_REFUSED)
    assert (r["status"], r["stdout"]) == ("ok", "63\n")


def test_the_hosts_network_is_there_only_when_asked_for(cli):
    with serving("127.0.0.1", Greeter) as port:
        program = [*GVISOR, "--code", greeting_from("127.0.0.1", port)]
        assert cli.result("--network", "full", *program)["stdout"] == "b'hello'\n"
        assert "refused" in cli.result(*program)["stderr"]
        assert "refused" in cli.result("--profile", "docker-baseline", *program)["stderr"]


def test_a_user_without_privileges_or_cgroups_keeps_the_limits(user_cli):
    code = "import time; print(2 + 2); held = b'x' * (300 << 20); time.sleep(5)"
    r = user_cli.result(*GVISOR, "--code", code, umask=0o077)
    assert (r["stdout"], r["status"]) == ("4\n", "out_of_memory")
    assert (r["enforced"]["memory"], r["enforced"]["cpus"]) == ("watchdog", "affinity")


def test_memory_that_the_watchdog_cannot_see_needs_a_cgroup(cli, user_cli):
    program = [*GVISOR, "--code", "import os; os.memfd_create('hidden')"]
    assert "not implemented" in user_cli.result(*program)["stderr"]
    assert cli.result(*program)["status"] == "ok"


def test_part_of_a_cpu_needs_a_cgroup(cli, user_cli):
    program = [*GVISOR, "--cpus", "1.5", "--", "true"]
    assert_refused(user_cli("run", *program), "cpus")
    assert cli.result(*program)["enforced"]["cpus"].startswith("cgroup")


def test_a_writable_mount_belongs_to_the_sandboxs_user(cli, tmp_path):
    os.chown(tmp_path, 65534, 65534)
    cli.result(*GVISOR, "--mount", f"{tmp_path}:/out:rw", "--", "sh", "-c", "echo kept > /out/a")
    assert ((tmp_path / "a").read_text(), (tmp_path / "a").stat().st_uid) == ("kept\n", 65534)


def test_without_root_the_callers_id_is_not_advised(user_cli, user_dir):
    (user_dir / "in").mkdir(mode=0o700)
    os.chown(user_dir / "in", user_cli.uid, user_cli.uid)
    done = user_cli("run", *GVISOR, "--user", user_cli.uid, "--mount", "in:/in", "--", "ls", "/in")
    assert "Permission denied" in done.stderr
    assert "may not read" in done.stderr and "--user" not in done.stderr


def test_sigkill_leaves_no_runsc_and_cleanup_removes_its_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folders = tmp_path / "agent-sandbox/gvisor"
    with sleeping(cli, *GVISOR) as process:
        cli("cleanup")
        assert runsc_processes() and len(os.listdir(folders)) == 1
        process.kill()
    wait_until(lambda: not runsc_processes(), "runsc to end")
    assert "gVisor sandbox" in cli("cleanup").stdout
    assert os.listdir(folders) == []


def test_cleanup_of_a_session_ends_its_sandbox(cli):
    session = unique()
    with sleeping(cli, *GVISOR, "--session", session) as process:
        cli("cleanup", "--session", session)
        assert process.wait() == 125


def test_ls_and_stat_work_on_an_old_runsc(cli):
    assert cli.result(*GVISOR, "--", "stat", "-c", "%F", "/usr")["stdout"] == "directory\n"


def test_an_engines_runtime_is_refused(cli):
    assert_refused(cli("run", *GVISOR, "--runtime", "runsc", "--", "true"), "--runtime")


@pytest.fixture
def pinning_runsc(tmp_path, monkeypatch):
    """Puts a runsc on PATH that leaves a mount in its --root, as those since August 2026 do."""
    wrapper = tmp_path / "runsc"
    wrapper.write_text(f"""#!/bin/sh -e
for word; do case $word in --root=*) root=${{word#--root=}} ;; esac; done
mkdir -p "$root" && : >"$root/null-netns"
unshare --net="$root/null-netns" true
exec {shutil.which("runsc")} "$@"
""")
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "agent-sandbox/gvisor"


def is_mounted_below(folder):
    return str(folder) in Path("/proc/self/mountinfo").read_text()


def test_what_runsc_mounts_does_not_reach_the_host(cli, pinning_runsc):
    with sleeping(cli, *GVISOR):
        assert list(pinning_runsc.glob("*/state/null-netns"))
        assert not is_mounted_below(pinning_runsc)
    assert os.listdir(pinning_runsc) == []


def test_cleanup_removes_a_mount_that_an_earlier_version_left(cli, pinning_runsc):
    cli("cleanup", "--backend", "gvisor")
    call("runsc", f"--root={pinning_runsc}/stray/state", "--version")
    assert is_mounted_below(pinning_runsc)
    assert "gVisor sandbox stray" in cli("cleanup", "--backend", "gvisor").stdout
    assert not is_mounted_below(pinning_runsc) and os.listdir(pinning_runsc) == []


def test_the_launcher_that_apparmor_names_makes_a_users_namespace(cli, user_cli, tmp_path):
    """Under Ubuntu's rule only the installed launcher may, and runsc inherits its right."""
    for folder in ("local", "etc"):
        (tmp_path / folder).mkdir()
    # The launcher is swapped for a script that records who starts it, and with what.
    script = """mount --bind local /usr/local; mount --bind etc /etc; "$0" doctor --fix; umount /etc
        launcher=$(echo /usr/local/libexec/agent-sandbox/guest-*); mv $launcher /usr/local/real
        printf '#!/bin/sh\\necho "$(id -u) $*" >$RECORD\\nexec /usr/local/real "$@"\\n' |
            sed "s|.RECORD|$1|" >$launcher
        chmod 755 $launcher; shift; exec "$@" """
    record = user_cli.options["cwd"] / "record"
    run = user_cli.line("run", "--quiet", *GVISOR, "--", "echo", "ran")
    output = call("unshare", "--mount", "sh", "-ec", script, *cli.argv, record, *run, cwd=tmp_path)
    assert output.endswith("\nran")
    assert record.read_text().startswith(f"{user_cli.uid} gvisor-stage ")
    assert "--rootless" in record.read_text()


def test_the_cache_may_be_mounted_noexec(cli, tmp_path):
    script = 'mount -t tmpfs -o noexec,mode=700 cache "$0"; XDG_CACHE_HOME=$0 exec "$@"'
    run = cli.line("run", "--quiet", *GVISOR, "--", "echo", "ran")
    assert call("unshare", "--mount", "sh", "-ec", script, tmp_path, *run) == "ran"
