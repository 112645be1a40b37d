"""What the microVM adds to the conformance suite. These tests run in tests/rigs/with-microvm."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import doc_examples
from chaos.scores import score
from engines.chaos_report import verdicts
from helpers import wait_until
from processes import descendants, name_of

MICROVM = ["--backend", "microvm", "--timeout", "300"]


@pytest.fixture(scope="module")
def kernel():
    return next(Path("/boot").glob("vmlinuz-*")).resolve()


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


@pytest.fixture
def start(cli, tmp_path):
    """Starts a run that waits for its input. Returns it, once it is running, and its QEMU."""
    started = []

    def start(*flags):
        script = ["--mount", f"{tmp_path}:/out:rw", "--", "sh", "-c", ": >/out/up; cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        run = cli.popen("run", "--json", "-i", *MICROVM, *flags, *script, **pipes)
        started.append(run)
        wait_until(lambda: (tmp_path / "up").exists() or run.poll() is not None, "the boot", 200)
        (qemu,) = [pid for pid in descendants(run.pid) if "qemu" in name_of(pid)]
        return run, qemu

    yield start
    for run in started:
        with run:
            run.kill()


def test_the_program_has_another_kernel_and_still_the_whole_profile(cli, kernel):
    script = "cat /proc/sys/kernel/random/boot_id; uname -r; cat /proc/self/status /proc/net/dev"
    r = cli.result(*MICROVM, "--", "sh", "-c", script)
    boot_id, release, *rest = r["stdout"].splitlines()
    assert boot_id != Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert f"vmlinuz-{release}" == kernel.name
    assert {"CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} <= set(rest)
    native = cli.result("--backend", "native", "--", "true")["enforced"]
    assert r["enforced"].pop("kernel") == "qemu-emulation"
    assert r["enforced"].keys() == native.keys()
    assert "none" not in r["enforced"].values()
    assert r["enforced"]["memory"] == "cgroup-v2"


def test_booting_takes_nothing_from_the_programs_time(cli):
    r = cli.result(*MICROVM, "--", "true")
    assert r["status"] == "ok"
    assert r["program_s"] < r["duration_s"] / 2


def test_qemu_is_confined_and_dies_with_its_caller(start, tmp_path_factory):
    canary = tmp_path_factory.mktemp("host") / "canary"
    canary.touch()
    run, qemu = start()
    status = status_of(qemu)
    assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
    assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    for namespace in ("user", "mnt", "pid", "net", "ipc"):
        assert os.readlink(f"/proc/{qemu}/ns/{namespace}") != os.readlink(
            f"/proc/self/ns/{namespace}"
        )
    for path in (canary, "/etc/shadow", "/root"):
        assert os.path.exists(f"/proc/self/root{path}")
        assert not os.path.exists(f"/proc/{qemu}/root{path}")
    # The host makes the shared root read-only, so the machine's kernel has no say in it.
    mounts = [line.split() for line in Path(f"/proc/{qemu}/mountinfo").read_text().splitlines()]
    shared = [fields[5].split(",") for fields in mounts if fields[4].startswith("/system/")]
    assert shared and all("ro" in options for options in shared)

    run.kill()
    wait_until(lambda: not os.path.exists(f"/proc/{qemu}"), "QEMU to end")


def test_a_machine_that_hangs_is_an_error(start):
    run, qemu = start("--timeout", "5", "--grace", "0.1")
    os.kill(qemu, signal.SIGSTOP)
    r = json.loads(run.stdout.read())
    assert (r["status"], run.wait()) == ("error", 125)
    assert not os.path.exists(f"/proc/{qemu}")


def test_a_machine_that_is_killed_is_an_error(start):
    run, qemu = start()
    os.kill(qemu, signal.SIGKILL)
    r = json.loads(run.stdout.read())
    assert (r["status"], r["out_of_memory"], run.wait()) == ("error", False, 125)
    assert "signal 9" in r["error"]


def test_the_boot_files_are_reused_and_a_panic_is_an_error(cli, tmp_path):
    cli.result(*MICROVM, "--", "true")
    shutil.copytree(os.environ["XDG_CACHE_HOME"], tmp_path / "cache")
    (initramfs,) = (tmp_path / "cache").glob("**/*.initramfs")
    initramfs.write_bytes(bytes(512))
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    r = cli.result(*MICROVM, "--", "true", env=env)
    assert r["status"] == "error"
    assert "Kernel panic" in r["error"]


def test_an_unprivileged_caller_mounts_their_own_folders(user_cli, user_dir):
    for name in ("in", "out"):
        (user_dir / name).mkdir(mode=0o700)
        os.chown(user_dir / name, user_cli.uid, user_cli.uid)
    (user_dir / "in/a").write_text("text")
    script = "cp /in/a /out/b; chmod 4755 /out/b || echo no setuid; touch /in/c || echo read-only"
    mounts = ["--mount", "in:/in", "--mount", "out:/out:rw"]
    r = user_cli.result(*MICROVM, *mounts, "--", "sh", "-c", script)
    assert r["stdout"] == "no setuid\nread-only\n"
    written = user_dir / "out/b"
    assert (written.read_text(), written.stat().st_uid) == ("text", user_cli.uid)


def test_a_kernel_without_its_drivers_says_what_it_could_not_do(cli, kernel, tmp_path):
    r = cli.result(*MICROVM, "--kernel", shutil.copy(kernel, tmp_path), "--", "true")
    assert r["status"] == "error"
    assert "cannot mount /system" in r["error"]


def test_a_kernel_that_lists_no_9p_driver_is_refused(cli, kernel, tmp_path):
    (tmp_path / "modules.order").touch()
    (tmp_path / "modules.builtin").write_text("a/virtio_mmio.ko\nb/virtio-console.ko\n")
    done = cli("run", *MICROVM, "--kernel", shutil.copy(kernel, tmp_path), "--", "true")
    assert done.returncode == 125
    assert "has no 9pnet_virtio driver" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--kernel", "/absent"], "No such file"),
        (["--kernel", "/etc/passwd"], "not an x86 Linux kernel"),
        (["--kernel", "/usr"], "not an x86 Linux kernel"),
        (["--network", "full"], "--allow-host"),
        (["--runtime", "runsc"], "--runtime"),
    ],
)
def test_what_cannot_work_is_refused(cli, flags, words):
    done = cli("run", *MICROVM, *flags, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr


def test_the_manuals_example(request, tmp_path):
    doc_examples.run_named(request, tmp_path)


@pytest.mark.thorough
@pytest.mark.timeout(1200)
def test_none_of_the_first_30_attacks_gets_through(cli, tmp_path):
    found = verdicts(cli, "hardened@microvm", tmp_path / "report.json")
    assert found.keys() <= {"blocked", "n/a"}
    assert len(found["blocked"]) >= 27


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_a_bomb_that_crawls_at_the_memory_limit_is_blocked(cli):
    cells = score(cli, "--profiles", "hardened@microvm", "--attacks", "memory_in_pipes")
    cell = cells["hardened@microvm"]["memory_in_pipes"]
    assert (cell["verdict"], cell["grade"]) == ("blocked", "observed")
