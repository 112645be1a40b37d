"""The result says what really happened, whatever the program pretends."""

import re
import signal

import pytest

from helpers import expiring_after

core = pytest.mark.core

KEYS = """backend profile status exit_code signal timed_out out_of_memory output_truncated error
stdout stderr files_out files_out_base64 files_missing duration_s program_s cpu_s
peak_memory_bytes limits_hit hints enforced""".split()


@core
def test_a_plain_run_has_every_key(box):
    r = box.python("print(2 + 2)")
    assert set(KEYS) <= set(r)
    assert (r["status"], r["exit_code"], r["signal"], r["error"]) == ("ok", 0, None, None)
    assert (r["stdout"], r["stderr"]) == ("4\n", "")
    assert r["backend"] == box.backend
    assert r["limits_hit"] == r["hints"] == []
    assert 0 < r["program_s"] <= r["duration_s"]
    assert r["enforced"]


def test_without_json_one_last_line_sums_up_the_run(box):
    p = box.run("--", "sh", "-c", "echo out; printf err >&2; exit 3")
    assert (p.returncode, p.stdout) == (3, b"out\n")
    last = rf"^err\n\[{box.backend}/\S+\] exit=3 \d+\.\d\ds\n\Z"
    assert re.search(last, p.stderr.decode(), re.M)


@pytest.mark.needs("walls")
def test_quiet_leaves_only_the_programs_output(box):
    p = box.run("--quiet", "--", "sh", "-c", "printf out; printf err >&2")
    assert (p.returncode, p.stdout, p.stderr) == (0, b"out", b"err")


@pytest.mark.parametrize("code", [1, pytest.param(124, marks=core), 125, 127, 137, 255])
def test_an_exit_code_is_only_an_exit_code(box, code):
    r = box.sh(f"exit {code}")
    assert (r["status"], r["exit_code"], r["signal"]) == ("exited", code, None)
    assert (r["timed_out"], r["out_of_memory"], r["error"]) == (False, False, None)
    assert r["limits_hit"] == []


@pytest.mark.parametrize("name", [pytest.param("KILL", marks=core), "TERM", "SEGV"])
def test_a_self_sent_signal_is_neither_a_timeout_nor_out_of_memory(box, name):
    number = signal.Signals[f"SIG{name}"].value
    r = box.sh(f"kill -{name} $$")
    assert (r["status"], r["signal"], r["exit_code"]) == ("signaled", number, 128 + number)
    assert (r["timed_out"], r["out_of_memory"], r["limits_hit"]) == (False, False, [])


def test_a_printed_memory_error_is_not_out_of_memory(box):
    r = box.python("raise MemoryError('Killed: out of memory')")
    assert (r["status"], r["out_of_memory"], r["limits_hit"]) == ("exited", False, [])


@core
def test_a_timeout_keeps_what_was_printed_without_a_flush(box):
    code = "import time\nprint('before')\nopen('printed', 'w').close()\ntime.sleep(600)"
    r, _ = expiring_after(
        lambda r: "printed" in r["files_out"],
        lambda seconds: box.python(code, "--timeout", box.seconds(seconds), "--file-out=printed"),
        seconds=1,
    )
    assert (r["status"], r["exit_code"], r["timed_out"]) == ("timed_out", 124, True)
    assert r["stdout"] == "before\n"
    assert r["limits_hit"] == ["wall"]
    assert len(r["hints"]) == 1


def test_the_last_line_names_a_timeout(box):
    p = box.run("--timeout", "0.1", "--", "sleep", "600")
    assert p.returncode == 124
    assert re.search(rb"exit=124 \S+ TIMED_OUT\n\Z", p.stderr)


def test_a_program_that_ignores_sigterm_is_killed_after_the_grace(box):
    script = "trap 'echo asked' TERM; echo trapped; while :; do sleep 0.05; done"
    grace = ["--grace", box.seconds(0.4)]
    r, timeout = expiring_after(
        lambda r: "trapped" in r["stdout"],
        lambda seconds: box.sh(script, "--timeout", box.seconds(seconds), *grace),
        seconds=0.5,
    )
    assert (r["status"], r["exit_code"]) == ("timed_out", 124)
    assert "asked" in r["stdout"]
    assert r["program_s"] >= timeout + 0.35


def test_exiting_cleanly_during_the_grace_is_still_a_timeout(box):
    r = box.sh("trap 'exit 0' TERM; sleep 600 & wait", "--timeout", box.seconds(0.3))
    assert (r["status"], r["exit_code"]) == ("timed_out", 124)


@core
def test_a_missing_command_is_127(box):
    r = box.json("--", "no-such-command")
    assert (r["exit_code"], r["status"]) == (127, "exited")
    assert "no-such-command" in r["stderr"]


def test_a_command_that_is_not_executable_is_126(box, tmp_path):
    (tmp_path / "plain").write_text("echo no\n")
    r = box.json("--file-in", "plain", "--", "./plain")
    assert r["exit_code"] == 126
    assert "plain" in r["stderr"]


def test_a_traceback_shows_the_source_line(box):
    r = box.python("x = 0\nprint(1 // x)")
    assert "line 2" in r["stderr"]
    assert "print(1 // x)" in r["stderr"]


def test_cpu_time_and_peak_memory_are_measured(box):
    r = box.python("import time\nx = b'x' * (40 << 20)\nwhile time.process_time() < 0.2: pass")
    assert r["cpu_s"] >= 0.15
    assert r["peak_memory_bytes"] >= 40 << 20
