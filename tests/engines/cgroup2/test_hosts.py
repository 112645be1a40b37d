"""`native` behaves the same for each kind of caller, and explains itself where it cannot run."""

from pathlib import Path

import pytest

from engines.chaos_report import verdicts
from helpers import PYTHON, ROOT

CALLERS = ["root", "session", "undelegated"]
thorough = pytest.mark.thorough


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind == "session" else thorough) for kind in CALLERS]
)
def test_conformance(as_caller, kind):
    done = as_caller(kind, PYTHON)(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/conformance", cwd=ROOT
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1], done.stdout


@thorough
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kind", CALLERS)
def test_of_the_first_30_attacks_only_the_kernels_version_gets_through(as_caller, user_dir, kind):
    user_dir.chmod(0o777)
    found = verdicts(as_caller(kind), "hardened@native", user_dir / "report.json")
    assert found.pop("succeeded") == {"kernel_version_leak"}
    assert found.keys() <= {"blocked", "n/a"}
    assert {"memory_bomb", "thread_bomb", "fork_bomb", "cpu_spin"} <= found["blocked"]


@pytest.mark.parametrize(
    "setting", ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"]
)
def test_with_user_namespaces_off_the_refusal_names_the_fix(as_caller, setting):
    user = as_caller("undelegated")
    run = ["run", "--backend", "native", "--", "echo", "ran"]
    assert user(*run).stdout == "ran\n"
    switch = Path("/proc/sys", *setting.split("."))
    before = switch.read_text()
    switch.write_text("0")
    try:
        done, doctor = user(*run), user("doctor")
    finally:
        switch.write_text(before)
    assert (done.returncode, done.stdout) == (125, "")
    assert "sysctl" in done.stderr and setting in done.stderr
    assert setting in doctor.stdout
