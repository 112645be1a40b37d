"""Rootless Podman for a user who has every controller."""

import pytest

from engines.chaos_report import verdicts
from engines.docker.support import IMAGE, call
from engines.emulated import caller, conformance, hand_out

pytestmark = pytest.mark.timeout(7200)

DELEGATED = "cpu memory pids"
PODMAN = ["--backend", "podman", "--image", "busybox", "--timeout", "600", "--cpu-time", "600"]


@pytest.fixture(scope="module", autouse=True)
def small_image(login, busybox):
    done = caller("session", "podman")("import", "-", "busybox", input=busybox, text=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def python_image(login):
    podman = caller("session", "podman")
    call(*podman.line("load", "--quiet", "--input", "/run/test-image/image.tar"))
    call(*podman.line("tag", IMAGE, "docker.io/library/python:3.12-slim"))


def test_the_kernel_holds_each_limit(user):
    script = "cd /sys/fs/cgroup; cat memory.max memory.swap.max pids.max cpu.max"
    limits = ["--memory", "64m", "--pids", "16", "--cpus", "0.5"]
    r = user.result(*PODMAN, *limits, "--", "sh", "-c", script)
    assert r["stdout"].splitlines() == [str(64 << 20), "0", "17", "50000 100000"], r
    assert {r["enforced"][name] for name in ("memory", "pids", "cpus")} == {"cgroup-v2"}
    assert r["enforced"]["user_namespace"] == "namespace"
    assert "none" not in r["enforced"].values()


def test_a_folder_and_a_volume_are_mounted(user, folder):
    (folder / "a").write_text("text\n")
    flags = [*PODMAN, "--mount", f"{folder}:/in", "--mount", "volume:kept:/out:rw", "--"]
    r = user.result(*flags, "sh", "-c", "cp /in/a /out/b; touch /in/c")
    assert "Read-only" in r["stderr"], r
    assert user.result(*flags, "cat", "/out/b")["stdout"] == "text\n"


def test_the_first_30_attacks_learn_no_more_than_on_docker(user, folder, python_image):
    report = folder / "chaos-rootless-podman.json"
    found = verdicts(user, "hardened@podman", report)
    hand_out(report)
    assert found.pop("succeeded") == {"kernel_version_leak", "mountinfo_leak"}
    assert found.keys() <= {"blocked", "n/a"}
    assert {"memory_bomb", "thread_bomb", "fork_bomb", "cpu_spin"} <= found["blocked"]


def test_conformance(python_image):
    assert "passed" in conformance("session", "podman")
