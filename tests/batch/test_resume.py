"""`batch --resume` finishes a file with no job lost or doubled."""

import json
import signal
import subprocess

import pytest

from batch.feeding import lines, parse
from helpers import wait_until
from processes import descendants, is_running


def numbered(count):
    return [{"id": f"job-{n}", "code": f"print({n})"} for n in range(count)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture(params=["file", "pipe"])
def resume(request, cli, tmp_path, out):
    def run(jobs):
        if request.param == "pipe":
            return cli("batch", "-", "--out", out, "--resume", "--jobs", 1, input=lines(jobs))
        (tmp_path / "jobs.jsonl").write_text(lines(jobs))
        return cli("batch", tmp_path / "jobs.jsonl", "--out", out, "--resume", "--jobs", 1)

    return run


def outputs(out):
    return sorted(result["stdout"] for result in parse(out.read_text()))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_batch_leaves_nothing_running_and_is_finished(cli, out, how):
    jobs = numbered(40)
    jobs[20] = {"id": "job-20", "code": "import os\nos.system('sleep $NAP')\nprint(20)"}
    flags = ["batch", "-", "--out", out, "--jobs", 2, "--timeout", 600, "--env"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with cli.popen(*flags, "NAP=600", **pipes) as batch:
        batch.stdin.write(lines(jobs))
        batch.stdin.flush()
        wait_until(lambda: out.exists() and out.read_text().count("\n") >= 25, "25 results")
        started = descendants(batch.pid)
        batch.send_signal(how)
        said = batch.stderr.read()
    assert started
    wait_until(lambda: not any(map(is_running, started)), "the sandboxes to end")
    assert batch.returncode == -how
    assert how == signal.SIGKILL or "--resume" in said

    assert cli(*flags, "NAP=0", "--resume", input=lines(jobs)).returncode == 0
    assert outputs(out) == sorted(f"{n}\n" for n in range(40))


@pytest.mark.parametrize("tail", [lambda line: line[:30], lambda line: "\0" * 99, str.rstrip])
def test_the_end_that_a_crash_leaves_is_mended(resume, out, tail):
    resume(numbered(3))
    first, second, _ = out.read_text().splitlines(keepends=True)
    out.write_text(first + tail(second))
    assert resume(numbered(3)).returncode == 0
    assert out.read_text().startswith(first)
    assert outputs(out) == ["0\n", "1\n", "2\n"]


def test_jobs_that_share_an_id_are_told_apart(resume, out):
    jobs = [{"id": "same", "code": f"print({n})"} for n in (1, 2, 2, 3)]
    resume(jobs)
    out.write_text("".join(out.read_text().splitlines(keepends=True)[2:]))
    resume(jobs)
    assert outputs(out) == ["1\n", "2\n", "2\n", "3\n"]


def test_jobs_may_be_reordered_and_added(resume, out):
    resume(numbered(3))
    done = resume([dict(reversed(job.items())) for job in reversed(numbered(5))])
    assert outputs(out) == [f"{n}\n" for n in range(5)]
    assert "5 jobs: 5 ok" in done.stderr
    assert "3 done earlier" in done.stderr


def test_a_result_needs_only_an_id_and_a_status(resume, out):
    out.write_text(json.dumps({"id": "job-0", "status": "ok", "stdout": "kept"}) + "\n")
    resume(numbered(2))
    assert outputs(out) == ["1\n", "kept"]


def test_an_edited_job_runs_again_only_after_an_error(cli, tmp_path, out):
    jobs = tmp_path / "jobs.jsonl"
    for first, second, code in ("print('old')", 5, 1), ("print('new')", "print('mended')", 0):
        jobs.write_text(lines([{"id": "a", "code": first}, {"id": "b", "code": second}]))
        done = cli("batch", jobs, "--out", out, "--resume")
        assert done.returncode == code
    assert outputs(out) == ["mended\n", "old\n"]


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_what_the_host_failed_to_run_runs_again_and_has_one_result(request, who, user_dir):
    command, out = request.getfixturevalue(who), user_dir / "out"
    jobs = lines({"id": n, "argv": ["sleep", "0.2"]} for n in range(12))
    starved = type(command)("prlimit", "--nofile=24", *command.argv, **command.options)
    starved("batch", "-", "--out", out, "--jobs", 12, input=jobs)
    before = out.read_text().splitlines()
    assert any(json.loads(line)["status"] == "error" for line in before)

    out.chmod(0o640)
    (user_dir / "link").symlink_to(out)
    done = command("batch", "-", "--out", user_dir / "link", "--jobs", 12, "--resume", input=jobs)
    assert done.returncode == 0
    results = parse(out.read_text())
    assert sorted((r["id"], r["status"]) for r in results) == [(n, "ok") for n in range(12)]
    assert {line for line in before if '"status":"ok"' in line} <= {*out.read_text().splitlines()}
    assert out.stat().st_mode & 0o777 == 0o640
    assert not list(user_dir.glob(".results*"))


def test_an_error_in_a_later_case_runs_its_job_again(resume, out):
    cases = [{"status": "exited"}, {"status": "error"}]
    out.write_text(lines([{"id": "job-0", "status": "exited", "cases": cases}]))
    resume(numbered(1))
    assert outputs(out) == ["0\n"]


def test_a_full_disk_leaves_the_results_as_they_were(cli, out):
    text = lines({"id": n, "status": "ok" if n else "error"} for n in range(2**17))
    out.write_text(text)
    cramped = type(cli)("env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={3 << 20}", *cli.argv)
    done = cramped("batch", "-", "--cold", "--out", out, "--resume", input=lines(numbered(1)))
    assert "cannot resume" in done.stderr
    assert out.read_text() == text
    assert list(out.parent.iterdir()) == [out]


def test_a_long_first_result_that_was_torn_is_cut(resume, out):
    jobs = [{"code": "print('x' * 50000)"}]
    resume(jobs)
    out.write_text(out.read_text()[:30000])
    resume(jobs)
    assert outputs(out) == ["x" * 50000 + "\n"]


def test_an_earlier_error_still_fails_the_batch(resume, out):
    assert [resume([{"code": 5}]).returncode for _ in range(2)] == [1, 1]
    assert len(parse(out.read_text())) == 1


@pytest.mark.parametrize(
    "text",
    [
        "my notes",
        '{"some": "settings"}',
        '{"id": 1, "code": ""}\n',
        '{"id": 1, "score": NaN}',
        "{'a': 'dict'",
        '{"id": 1, "rows": [' + "0," * 10**5,
        "\0" * 10**5,
        "\0asm",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_file_of_something_else_is_left_alone(resume, out, text):
    out.write_text(text)
    done = resume(numbered(1))
    assert (done.returncode, out.read_text()) == (2, text)
    assert "line 1 is not a result" in done.stderr


def test_two_batches_cannot_share_a_file(cli, out):
    with cli.popen("batch", "-", "--out", out, stdin=subprocess.PIPE, text=True) as first:
        first.stdin.write(lines(numbered(1)))
        first.stdin.flush()
        wait_until(lambda: out.exists() and out.read_text(), "a result")
        second = cli("batch", "-", "--out", out, "--resume", input=lines(numbered(2)))
    assert second.returncode == 1
    assert "another batch" in second.stderr
