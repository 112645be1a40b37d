"""What a release stored still opens. Each folder here was written by that release's binary."""

import json
import shutil
from pathlib import Path

import pytest

from batch.feeding import parse

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/results.jsonl"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def test_there_is_a_release_to_check():
    assert RELEASES


def test_a_profile_runs_and_its_audit_log_is_continued(cli, stored):
    log = stored / "audit.jsonl"
    old = parse(log.read_text())
    done = cli("run", "--profile", stored / "profile.ini", "--audit-log", log, "--", "printenv")
    assert "GREETING=hello\n" in done.stdout
    both = parse(log.read_text())
    assert both[: len(old)] == old
    new = {entry["event"]: entry for entry in both[len(old) :]}
    assert all(entry.keys() <= new[entry["event"]].keys() for entry in old)
    assert old[0]["limits"].items() <= new["opened"]["limits"].items()


def test_results_are_resumed_and_only_their_errors_run_again(cli, stored):
    out = stored / "results.jsonl"
    old = parse(out.read_text())
    good = [result for result in old if result["status"] != "error"]
    # Through a pipe, a job finds its result by the digest alone.
    done = cli("batch", "-", "--out", out, "--resume", input=(stored / "jobs.jsonl").read_text())
    assert f"{len(good)} done earlier" in done.stderr
    new = parse(out.read_text())
    assert (new[: len(good)], len(new)) == (good, len(old))


def test_the_jobs_give_the_same_results(cli, stored):
    keys = "id", "meta", "status", "exit_code", "stdout", "files_out", "passed", "job_digest"
    old = parse((stored / "results.jsonl").read_text())
    new = parse(cli("batch", stored / "jobs.jsonl", "--jobs", 1).stdout)
    for before, now in zip(old, new, strict=True):
        assert before.keys() - {"warm"} <= now.keys()
        if before["status"] != "error":
            assert [now.get(key) for key in keys] == [before.get(key) for key in keys]


def test_a_chaos_report_still_holds(cli, stored):
    (target,) = json.loads((stored / "chaos.json").read_text())["targets"]
    flags = ["--profiles", target["name"], "--attacks", *target["attacks"], "--reps", 1]
    done = cli("chaos", *flags, "--expect", stored / "chaos.json")
    assert done.returncode == 0, done.stderr
