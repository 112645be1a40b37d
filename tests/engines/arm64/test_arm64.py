"""What depends on the processor: system calls' numbers, the filter, and the embedded programs."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import oci
from batch.feeding import run_jobs
from engines.chaos_report import verdicts
from helpers import BUILD, ROOT

pytestmark = pytest.mark.timeout(3600)

# Each names a system call by its number, or holds machine code.
NUMBERED = sorted(
    path.stem
    for path in ROOT.glob("attacks/*.py")
    if "arena.syscall(" in path.read_text() or path.stem == "foreign_abi"
)


def test_the_filter_from_the_build_machine_agrees_with_arm64s_own_constants():
    done = subprocess.run([BUILD / "tests/unit/test_filter"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_of_the_first_30_attacks_only_the_kernels_version_gets_through(cli, tmp_path):
    report = Path(os.environ.get("ASB_REPORTS", tmp_path), "chaos-arm64.json")
    found = verdicts(cli, "hardened@native", report)
    assert found.pop("succeeded") == {"kernel_version_leak"}
    assert found.keys() == {"blocked"}


def test_a_folder_in_a_links_place_is_no_error_on_this_older_kernel(cli, tmp_path):
    report = tmp_path / "report.json"
    flags = ["--profiles", "hardened", "--reps", 1, "--attacks", "apply_through_link"]
    done = cli("chaos", *flags, "--out", report)
    (cell,) = json.loads(report.read_text())["targets"][0]["attacks"].values()
    assert (done.returncode, cell["verdict"]) == (0, "n/a") and "6.6" in cell["evidence"]


def test_attacks_that_number_their_calls_work_without_walls_and_not_within(cli, tmp_path):
    """`blocked` needs a control that succeeded, which a wrong number would not."""
    report = tmp_path / "report.json"
    done = cli(
        "chaos", "--profiles", "hardened", "--reps", 1, "--attacks", *NUMBERED, "--out", report
    )
    assert done.returncode == 0, done.stdout + done.stderr
    cells = json.loads(report.read_text())["targets"][0]["attacks"]
    assert {name: cell for name, cell in cells.items() if cell["verdict"] != "blocked"} == {}
    assert cells.keys() == {*NUMBERED}


@pytest.mark.parametrize("who", ["cli", "user_cli"])
@pytest.mark.parametrize("flags", [[], ["--cold"]], ids=["warm", "cold"])
def test_a_slot_is_reused_and_reset(request, who, flags):
    code = """
import os
print(os.uname().machine, os.listdir('/tmp'), 'Seccomp:\\t2' in open('/proc/self/status').read())
open('/tmp/left', 'w').close()
"""
    cli = request.getfixturevalue(who)
    results = run_jobs(cli, [{"code": code}] * 3, "--jobs", 1, "--timeout", 600, *flags)
    assert [result["stdout"] for result in results] == ["aarch64 [] True\n"] * 3
    assert [result.get("reused", False) for result in results] == [False, True, True]
    assert results[-1].get("warm", False) == (not flags)


def test_an_index_gives_its_arm64_image_which_is_unpacked_and_run(cli, tmp_path):
    layout = oci.Layout(tmp_path / "layout")
    images = {
        name: layout.manifest([*oci.busybox(), oci.file("built-for", name)], architecture=name)
        for name in ("amd64", "arm64")
    }
    image = layout.tag("both", layout.index(**images))
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path / "store")}
    result = cli.result("--image", image, "--timeout", 600, "--", "cat", "/built-for", env=env)
    assert result["stdout"] == "arm64", result


def test_microvm_is_refused_with_another_way_to_a_kernel(cli):
    done = cli("run", "--backend", "microvm", "--", "true")
    assert done.returncode == 125
    assert "only for x86-64" in done.stderr and "gvisor" in done.stderr
