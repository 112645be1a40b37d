"""A live stream never goes silent, and an operator can do without the time and output limits."""

import json
import subprocess

import pytest


def test_callbacks_get_everything_and_the_limit_bounds_what_is_kept(in_box):
    script = """
answer = []
for way in ("exec", "background", "cell"):
    got = []
    if way == "cell":
        result = box.run_code("print('x' * 99_999)", on_stdout=got.append)
    else:
        result = box.exec("yes | head -c 100000", on_stdout=got.append, background=way != "exec")
    if way == "background":
        process, result = result, result.wait()
        assert len(process.stdout) == 4096
    answer.append([len("".join(got)), len(result.stdout) <= 4096, result.output_truncated])
"""
    assert in_box(script, output_limit="4k") == [[100_000, True, True]] * 3


def test_a_flood_waits_for_a_slow_callback_outside_the_callers_memory(in_box):
    script = """
def late(text, first=[True]):
    if first and first.pop():
        time.sleep(0.5)
box.exec("head -c 200000000 /dev/zero", on_stdout=late)
status = open("/proc/self/status").read()
answer = int(status.partition("VmHWM:")[2].split()[0]) << 10
"""
    assert in_box(script) < 80e6


def test_run_says_at_once_that_it_drops_output(caller, backend):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    flags = ["-i", "--output-limit", "4k", "--timeout", 120]
    with caller.popen(
        "run", *backend.flags, *flags, "--", "sh", "-c", "seq 9999; cat", **pipes
    ) as run:
        warning = run.stderr.readline()
        out, _ = run.communicate()
    assert b"stdout has reached 4 KiB" in warning
    assert (len(out), run.returncode) == (4096, 0)


def test_output_of_exactly_the_limit_gets_no_warning(caller):
    done = caller("run", "--quiet", "--output-limit", "4k", "--", "head", "-c", 4096, "/dev/zero")
    assert (len(done.stdout), done.stderr) == (4096, "")


def test_a_terminal_gets_everything_and_no_cut_is_claimed(caller):
    done = caller("run", "--tty", "--stdin", "", "--output-limit", "4k", "--", "seq", 9999)
    assert done.stdout.split()[-1] == "9999"
    assert "TRUNCATED" not in done.stderr
    assert "hint" not in done.stderr


def test_output_limit_none_streams_everything(caller, backend):
    line = ["head", "-c", 3_000_000, "/dev/zero"]
    done = caller("run", *backend.flags, "--output-limit", "none", "--", *line)
    assert (len(done.stdout), done.returncode) == (3_000_000, 0)
    assert "TRUNCATED" not in done.stderr


@pytest.mark.parametrize("command", [["run", "--json", "--code", "1"], ["batch", "-"], ["mcp"]])
def test_output_limit_none_is_refused_where_output_is_kept(cli, command):
    done = cli(*command, "--output-limit", "none")
    assert done.returncode != 0
    assert "--output-limit" in done.stdout + done.stderr


def test_with_no_output_limit_a_call_needs_a_callback_and_keeps_nothing(in_box):
    script = """
got = []
result = box.exec("yes | head -c 2000000", on_stdout=got.append)
answer = [len("".join(got)), result.stdout, result.output_truncated]
try:
    box.exec("true")
except agent_sandbox.UsageError:
    answer.append("refused")
"""
    assert in_box(script, output_limit="none") == [2_000_000, "", False, "refused"]


def test_timeout_none_is_for_the_operator_and_never_for_a_job(caller):
    jobs = [
        {"id": "free", "code": "print(1)"},
        {"id": "bound", "argv": ["sleep", "60"], "timeout": 0.1},
        {"id": "greedy", "code": "1", "timeout": "none"},
    ]
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = caller("batch", "-", "--quiet", "--timeout", "none", input=lines)
    results = {result["id"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert [results[job["id"]]["status"] for job in jobs] == ["ok", "timed_out", "error"]
    assert "wall" not in results["free"]["enforced"]
