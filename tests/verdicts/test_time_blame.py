"""Time that a program spends waiting for its caller, or for a CPU, is not held against it."""

import os
import signal
import subprocess
import time

from helpers import wait_until
from processes import children, is_running

PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
ROOMY = ["--output-limit", "16m", "--grace", 0]


def start(caller, backend, script, *flags):
    """A run whose program has begun."""
    line = ["sh", "-c", f"echo >&2 up; {script}"]
    run = caller.popen("run", *backend.flags, *ROOMY, *flags, "--", *line, **PIPES)
    assert run.stderr.readline() == b"up\n"
    return run


def test_a_reader_that_is_late_costs_the_program_neither_time_nor_output(caller, backend):
    with start(caller, backend, "head -c 3000000 /dev/zero", "--timeout", 1) as run:
        time.sleep(1.3)
        out, _ = run.communicate()
    assert (len(out), run.returncode) == (3_000_000, 0)


def test_neither_does_ctrl_z_on_the_caller(caller, backend):
    with start(caller, backend, "sleep 0.1; head -c 3000000 /dev/zero", "--timeout", 1) as run:
        run.send_signal(signal.SIGSTOP)
        time.sleep(1.4)
        run.send_signal(signal.SIGCONT)
        out, _ = run.communicate()
    assert (len(out), run.returncode) == (3_000_000, 0)


def test_a_full_pipe_buys_no_cpu_time(in_box):
    script = """
def late(text, first=[True]):
    if first and first.pop():
        time.sleep(1)
result = box.exec("yes & while :; do :; done", timeout=0.2, on_stdout=late)
answer = [result.status, result.cpu_s]
"""
    status, cpu_s = in_box(script, grace=0)
    assert status == "timed_out"
    assert cpu_s < 0.6


def test_a_reader_that_never_comes_does_not_keep_the_sandbox(caller, backend):
    with start(caller, backend, "yes", "--timeout", 0.5, "--lifetime", 0.2) as run:
        (launcher,) = children(run.pid)
        wait_until(lambda: not is_running(launcher), "the sandbox to end")
        _, errors = run.communicate()
    assert run.returncode == 125
    assert b"lifetime" in errors


def test_a_slow_callback_does_not_time_a_cell_out(in_box):
    script = """
box.run_code("1")
got = []
def slow(text):
    time.sleep(0.5 if len(got) < 3 else 0)
    got.append(text)
cell = box.run_code("print('x' * 900_000)", timeout=1, on_stdout=slow)
answer = [cell.status, len("".join(got))]
"""
    assert in_box(script) == ["ok", 900_001]


def test_the_hint_blames_a_busy_host_for_a_starved_program_but_not_for_a_sleeping_one(caller):
    one_cpu = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    spin = ["timeout", "60", "sh", "-c", "while :; do :; done"]
    rivals = [subprocess.Popen(spin, start_new_session=True, **one_cpu) for _ in range(3)]
    try:
        flags = ["--timeout", 0.4, "--grace", 0]
        starved = caller.result(*flags, "--", *spin[2:], **one_cpu)
    finally:
        for rival in rivals:
            rival.terminate()
            rival.wait()
    assert starved["status"] == "timed_out"
    assert "the host was busy" in starved["hints"][0]
    assert "endless loop" not in starved["hints"][0]
    assert "endless loop or a wait" in caller.result(*flags, "--", "sleep", 60)["hints"][0]
