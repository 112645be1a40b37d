"""`batch` reads JSON Lines and writes one result for each job."""

import gzip
import json
import os
import pty
import subprocess

import pytest

from batch.feeding import lines, parse, run_job, run_jobs

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def test_each_job_gets_one_result_with_its_id_and_meta(cli):
    jobs = [
        {"id": "a", "code": "print(input())", "stdin": "hi", "meta": {"k": [1]}},
        {"id": 70, "argv": ["sh", "-c", "exit 3"]},
        {"code": "echo $A > out", "language": "sh", "env": {"A": "b"}, "files_out": ["out"]},
        {"id": "slow", "code": "while True: pass", "timeout": 0.1},
    ]
    done = cli("batch", "-", input=lines(jobs))
    results = {result["id"]: result for result in parse(done.stdout)}
    assert done.returncode == 0
    assert set(results) == {"a", 70, 3, "slow"}
    assert (results["a"]["stdout"], results["a"]["meta"]) == ("hi\n", {"k": [1]})
    assert results[70]["exit_code"] == 3
    assert results[3]["files_out"] == {"out": "b\n"}
    assert done.stderr.startswith("4 jobs: 2 ok, 1 exited, 1 timed_out (")


def test_malformed_lines_get_errors_that_name_them_and_the_rest_go_on(cli):
    text = b'{"code": \n[1]\n{"id": "x", "code": 5, "meta": 1}\n{}\n"\xff"\n{"code": "print(6)"}'
    done = cli("batch", "-", "--jobs", 1, input=text, text=False)
    *errors, last = parse(done.stdout.decode())
    assert done.returncode == 1
    assert [error["id"] for error in errors] == [None, None, "x", 4, None]
    assert [error.get("line") for error in errors] == [1, 2, None, None, 5]
    assert errors[2]["meta"] == 1
    for number, error in enumerate(errors, 1):
        assert (error["status"], error["exit_code"]) == ("error", 125)
        assert error["error"].startswith(f"line {number}: ")
    assert last["stdout"] == "6\n"


def test_blank_lines_crlf_and_a_byte_order_mark_keep_the_line_numbers(cli):
    text = '\ufeff{"code": "print(1)"}\r\n\r\n \t\n{"code": "print(4)"}\r\n\n'
    done = cli("batch", "-", "--jobs", 1, input=text.encode(), text=False)
    results = parse(done.stdout.decode())
    assert [(result["id"], result["stdout"]) for result in results] == [(1, "1\n"), (4, "4\n")]


def test_a_line_may_be_longer_than_one_read(cli):
    job = {"code": "print(len(input()))", "stdin": "x" * 300_000}
    assert [result["stdout"] for result in run_jobs(cli, [job, job])] == ["300000\n"] * 2


@pytest.mark.parametrize(
    ("data", "named"),
    [("{}".encode("utf-16"), b"UTF-16"), (gzip.compress(b"{}"), b"gzip"), (b"[\n{}\n]", b"array")],
)
def test_another_format_is_named_once(cli, data, named):
    done = cli("batch", "-", input=data, text=False)
    assert (done.returncode, done.stdout) == (2, b"")
    assert named in done.stderr


def test_each_unknown_key_gets_one_warning(cli):
    jobs = [{"code": "", "prompt": "p"}] * 3 + [{"code": "", "\x1b[2J": 1}]
    done = cli("batch", "-", input=lines(jobs))
    assert done.returncode == 0
    assert done.stderr.count("'prompt'") == 1
    assert done.stderr.count("warning") == 2
    assert "\x1b" not in done.stderr


def test_no_jobs_is_no_failure(cli):
    done = cli("batch", "-", input="\n")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("0 jobs")


def test_results_stream_in_finishing_order_before_the_input_ends(cli):
    with cli.popen("batch", "-", "--jobs", 2, "--timeout", 600, **PIPES) as batch:
        batch.stdin.write(lines([{"argv": ["sleep", "600"]}, {"code": "pass"}]))
        batch.stdin.flush()
        assert json.loads(batch.stdout.readline())["id"] == 2
        batch.terminate()
        assert batch.stdout.read() == ""


def test_one_job_at_a_time_never_overlaps(cli):
    job = {"code": "import time\nprint(time.monotonic())\ntime.sleep(.02)\nprint(time.monotonic())"}
    times = [float(t) for r in run_jobs(cli, [job] * 4, "--jobs", 1) for t in r["stdout"].split()]
    assert times == sorted(times)


def test_a_job_may_lower_a_limit_but_not_raise_it(cli):
    code = "import resource\nprint(resource.getrlimit(resource.RLIMIT_NOFILE)[0])"
    lower, higher = run_jobs(cli, [{"code": code, "limits": {"nofile": n}} for n in (50, 5000)])
    assert lower["stdout"] == "50\n"
    assert higher["status"] == "error"
    assert "nofile" in higher["error"]


def test_a_job_may_name_a_built_in_profile_unless_the_operator_did(cli, tmp_path):
    job = {"code": "import os\nprint(os.getuid())", "profile": "agent"}
    assert run_job(cli, job)["stdout"] == "10001\n"
    assert run_job(cli, job, "--profile", "agent")["stdout"] == "10001\n"
    assert "--profile" in run_job(cli, job, "--profile", "hardened")["error"]

    (tmp_path / "own.ini").write_text("extends = hardened\n")
    for unsafe in ("subprocess", str(tmp_path / "own.ini")):
        assert run_job(cli, {**job, "profile": unsafe})["status"] == "error"
    assert run_job(cli, {**job, "profile": "subprocess"}, "--profile", "subprocess")["stdout"]


def test_an_existing_file_is_kept_without_force(cli, tmp_path):
    out = tmp_path / "out.jsonl"
    out.write_text("precious")
    done = cli("batch", "-", "--out", out, input='{"code": ""}')
    assert (done.returncode, out.read_text()) == (2, "precious")
    assert "--resume" in done.stderr
    assert cli("batch", "-", "--out", out, "--force", input='{"code": ""}').returncode == 0
    assert len(parse(out.read_text())) == 1


def test_the_jobs_are_never_overwritten(cli, tmp_path):
    jobs = tmp_path / "jobs.jsonl"
    jobs.write_text('{"code": ""}')
    assert cli("batch", jobs, "--out", jobs, "--force").returncode == 2
    assert jobs.read_text() == '{"code": ""}'


def test_a_batch_that_cannot_start_leaves_the_results_file_alone(cli, tmp_path):
    out = tmp_path / "out.jsonl"
    out.write_text("precious")
    done = cli("batch", "-", "--out", out, "--force", "--preload", "absent_module", input="")
    assert (done.returncode, out.read_text()) == (2, "precious")


def test_a_full_disk_stops_the_batch(cli):
    done = cli("batch", "-", "--out", "/dev/full", input=lines([{"code": ""}] * 50))
    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "JOBS"),
        (["a", "b"], "'b'"),
        (["-", "--jobs", "0"], "--jobs"),
        (["-", "--jobs", "two"], "--jobs"),
        (["-", "--resume"], "--out"),
        (["-", "--resume", "--force", "--out", "x"], "--force"),
        (["-", "--cold", "--preload", "re"], "--cold"),
        (["absent.jsonl"], "absent.jsonl"),
        (["/"], "directory"),
    ],
)
def test_usage_errors_name_the_cause(cli, args, named):
    done = cli("batch", *args)
    assert done.returncode == 2
    assert named in done.stderr


def test_a_terminal_gets_a_bar_that_the_summary_replaces(cli, tmp_path):
    jobs = tmp_path / "jobs.jsonl"
    jobs.write_text(lines([{"argv": ["sleep", "0.5"]}]))
    ours, theirs = pty.openpty()
    cli("batch", jobs, stderr=theirs)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while not shown.endswith(b"\n"):
            shown += terminal.read(4096)
    assert b"\r[--------------------]   0%" in shown
    assert b"\r\x1b[K1 job: 1 ok" in shown
