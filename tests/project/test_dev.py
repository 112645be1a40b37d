"""./dev and the tools behind it."""

import os
import shutil
import subprocess
import time

import pytest

from helpers import PYTHON, ROOT, Command

dev = Command(ROOT / "dev")


def test_an_unknown_command_is_a_usage_error():
    done = dev("bulid")
    assert done.returncode == 2
    assert "unknown command 'bulid'" in done.stderr


def test_run_passes_input_output_and_status_through(tmp_path):
    done = dev("run", "--quiet", "-i", "--", "sh", "-c", "cat; exit 3", input="hi", cwd=tmp_path)
    assert (done.stdout, done.stderr, done.returncode) == ("hi", "", 3)


def test_the_names_of_the_tests_do_not_change_from_one_worker_to_the_next():
    def names(seed):
        collect = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--collect-only"]
        collect += ["--ignore", "tests/engines"]
        env = os.environ | {"PYTHONHASHSEED": seed}
        listed = subprocess.check_output(collect, cwd=ROOT, env=env, text=True)
        return [line for line in listed.splitlines() if "::" in line]

    first = names("1")
    time.sleep(1)
    assert len(first) > 1000
    assert names("2") == first


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")
def test_only_the_missing_packages_of_the_stage_are_installed(tmp_path):
    shutil.copy(ROOT / "tools/install", tmp_path)
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/a.txt").write_text(
        "build dpkg\nbuild absent-a # why\n\ntest absent-b\nbuild absent-c - sh\n"
    )
    for name, body in {"apt-get": 'echo "apt-get $*"', "sudo": 'exec "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    done = Command(tmp_path / "install")("build", env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    lines = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (0, "")
    assert lines[0] == "dev: installing with apt: absent-a"
    assert lines[-1].endswith("install --no-install-recommends absent-a")


@pytest.mark.parametrize(
    ("cases", "failed_stages", "expected"),
    [
        (["", "", "<skipped/>"], 0, "2 passed, 0 failed, 1 skipped"),
        (["", "<failure/>", "<error/>"], 1, "1 passed, 2 failed, 0 skipped"),
        ([""], 1, "1 passed, 1 failed, 0 skipped"),
    ],
)
def test_the_totals_never_hide_a_failed_stage(tmp_path, cases, failed_stages, expected):
    report = "".join(f"<testcase>{case}</testcase>" for case in cases)
    (tmp_path / "a.xml").write_text(f"<testsuites><testsuite>{report}</testsuite></testsuites>")
    tally = [PYTHON, ROOT / "tools/tally.py", tmp_path, str(failed_stages)]
    assert subprocess.check_output(tally, text=True) == expected + "\n"
