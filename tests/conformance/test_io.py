"""Bytes pass unchanged in both directions, at any size, without deadlock."""

import base64
import hashlib
import random
import subprocess

import pytest

core = pytest.mark.core
EVERY_BYTE = bytes(range(256)) * 3 + b"\r\n\x10\x11\x00"


@core
def test_any_bytes_stream_through_unchanged(box):
    p = box.run("--quiet", "-i", "--", "cat", stdin=EVERY_BYTE)
    assert (p.returncode, p.stdout) == (0, EVERY_BYTE)


def test_bytes_that_are_not_utf8_also_come_as_base64(box):
    r = box.json("-i", "--", "tee", "copy", stdin=EVERY_BYTE)
    assert base64.b64decode(r["stdout_base64"]) == EVERY_BYTE
    assert "\ufffd" in r["stdout"]
    assert "stderr_base64" not in r


def test_text_with_nul_and_any_script_stays_text(box):
    r = box.python("print('a\\0é世😀')")
    assert r["stdout"] == "a\0é世😀\n"
    assert "stdout_base64" not in r


def test_stdin_can_be_given_as_text(box):
    assert box.json("--stdin", "héllo", "--", "cat")["stdout"] == "héllo"


def test_without_stdin_the_program_never_reads_the_callers(box):
    assert box.json("--", "cat", stdin=b"private")["stdout"] == ""


def test_a_redirected_file_without_i_gets_a_reminder(box, tmp_path):
    (tmp_path / "input").write_text("private")
    with open(tmp_path / "input", "rb") as redirected:
        p = box.start("--", "cat", stdin=redirected)
        out, err = p.communicate()
    assert out == b""
    assert b" -i" in err


def test_20_mb_of_stdin_echoed_back_does_not_deadlock(box):
    data = random.Random(0).randbytes(20_000_000)
    flags = ["--quiet", "-i", "--output-limit", "32m", "--timeout", "120"]
    p = box.run(*flags, "--", "cat", stdin=data)
    assert hashlib.sha256(p.stdout).digest() == hashlib.sha256(data).digest()


def test_a_program_that_reads_none_of_a_large_stdin_ends_normally(box):
    assert box.json("-i", "--", "true", stdin=bytes(5_000_000))["status"] == "ok"


def test_5_mb_of_code_runs(box):
    code = b"x = '" + b"a" * 5_000_000 + b"'\nprint(len(x))\n"
    assert box.json("--file", "-", stdin=code)["stdout"] == "5000000\n"


def test_output_arrives_while_the_program_runs_and_input_while_it_waits(box):
    code = "print('name?')\nprint('hello', input())"
    p = box.start("--quiet", "-i", "--timeout", "120", "--code", code, stdin=subprocess.PIPE)
    assert p.stdout.readline() == b"name?\n"
    p.stdin.write(b"you\n")
    p.stdin.flush()
    assert p.stdout.readline() == b"hello you\n"
    assert p.wait() == 0, "the run ends with the program, though its input is still open"


@core
def test_a_background_child_that_holds_the_pipe_does_not_hold_up_the_run(box):
    r = box.sh("sleep 600 & echo done")
    assert (r["status"], r["stdout"]) == ("ok", "done\n")


@core
def test_past_the_cap_the_start_and_the_end_are_kept(box):
    r = box.sh("echo first; seq 100000; echo last", "--output-limit", "4k")
    assert r["stdout"].startswith("first\n1\n2\n")
    assert r["stdout"].endswith("100000\nlast\n")
    assert "bytes omitted" in r["stdout"]
    assert len(r["stdout"]) < 4096 + 100
    assert (r["status"], r["output_truncated"], r["limits_hit"]) == ("ok", True, ["output"])


def test_output_of_exactly_the_cap_is_whole(box):
    r = box.sh("head -c 4096 /dev/zero", "--output-limit", "4k")
    assert (r["stdout"], r["output_truncated"]) == ("\0" * 4096, False)


def test_the_cap_does_not_cut_a_character_in_two(box):
    r = box.python("print('世' * 5000)", "--output-limit", "1001")
    assert r["output_truncated"]
    assert "\ufffd" not in r["stdout"]
    assert "stdout_base64" not in r


def test_streamed_output_is_capped_too(box):
    p = box.run("--output-limit", "4k", "--", "seq", "100000")
    assert len(p.stdout) < 2 * 4096
    assert b"OUTPUT_TRUNCATED" in p.stderr


def test_a_50_mb_flood_does_not_grow_the_supervisor(box):
    script = "echo >&2 ready; read x; head -c 50000000 /dev/zero; echo >&2 ready; read x"
    p = box.start(
        "-i", "--timeout", "120", "--", "sh", "-c", script,
        stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
    )  # fmt: skip
    peaks_kib = []
    for _ in range(2):
        assert b"ready\n" in iter(p.stderr.readline, b"")
        with open(f"/proc/{p.pid}/status") as status:
            peaks_kib += [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
        p.stdin.write(b"\n")
        p.stdin.flush()
    assert p.wait() == 0
    assert peaks_kib[1] - peaks_kib[0] < 16 << 10


def test_a_reader_that_goes_away_ends_the_run(box):
    p = box.start("--timeout", "600", "--", "sh", "-c", "while echo y; do sleep 0.01; done")
    assert p.stdout.readline() == b"y\n"
    p.stdout.close()
    assert p.wait(timeout=60) in (141, -13)


def test_arguments_arrive_as_they_are(box):
    words = ["", "a b", "$HOME", "--json", "*", "é\n"]
    assert box.json("--", "printf", "[%s]", *words)["stdout"] == "".join(f"[{w}]" for w in words)


def test_env_sets_and_replaces_variables(box):
    r = box.sh('echo "$A|$B|$LANG"', "--env", "A=x=y z", "--env", "B=", "--env", "LANG=C")
    assert r["stdout"] == "x=y z||C\n"


@pytest.mark.needs("walls")
def test_the_callers_environment_stays_outside(box):
    assert "hunter2" not in box.json("--", "env", env={"SECRET": "hunter2"})["stdout"]
