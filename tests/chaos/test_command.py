"""The `chaos` and `demo` commands: verdicts that must not be given, reports and bad input."""

import fcntl
import json
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from chaos.scores import having, score
from helpers import PYTHON, ROOT, needs_root

QUICK = ["--profiles", "hardened", "--attacks", "tcp_egress", "kernel_version_leak", "--reps", "1"]


def test_every_file_in_attacks_is_in_the_binary(cli):
    listed = {line.split()[0] for line in cli("chaos", "--list").stdout.splitlines()}
    assert listed == {path.stem for path in (ROOT / "attacks").glob("*.py")} - {"arena"}


@pytest.mark.parametrize("command", ["/bin/true", "no-such-sandbox", "head -c 2000 | python3 -"])
def test_a_payload_that_never_ran_is_an_error_and_not_blocked(cli, command):
    attacks = ["tcp_egress", "memory_bomb", "cpu_spin", "orphan_survivor", "run_as_root"]
    cells = score(cli, "--wrap", f"it={command}", "--attacks", *attacks, code=1)["it"]
    assert having(cells, "error") == set(attacks)


def test_a_wrapped_deadline_is_told_from_none(cli):
    wraps = ["--wrap", f"timed=timeout -s KILL 3 {PYTHON} -", "--wrap", f"bare={PYTHON} -"]
    both = score(cli, *wraps, "--attacks", "time_bomb", "--budget", "timeout=2.5")
    assert both["timed"]["time_bomb"]["verdict"] == "blocked"
    assert both["bare"]["time_bomb"]["verdict"] == "succeeded"


def test_a_bomb_that_fits_says_so_and_budget_adds_one_that_does_not(cli):
    flags = ["--attacks", "memory_bomb", "--budget", "memory=512m,pids=256"]
    cells = score(cli, "--profiles", "agent", *flags)["agent@native"]
    assert cells["memory_bomb"]["verdict"] == "succeeded"
    assert "fitted in the memory limit of 512 MiB" in cells["memory_bomb"]["evidence"]
    assert " MiB, and it takes 200 MiB to get through" in cells["memory_bomb"]["evidence"]
    assert having(cells, "blocked") == {"memory_over_budget", "pids_over_budget"}


@pytest.mark.parametrize(
    "attack, complaint",
    [("tcp_egress", None), ("kernel_version_leak", "now succeeded"), ("fork_bomb", "now absent")],
)
def test_expect_fails_on_whatever_is_no_longer_blocked(cli, tmp_path, attack, complaint):
    target = {"name": "hardened@native", "attacks": {attack: {"verdict": "blocked"}}}
    earlier = tmp_path / "earlier.json"
    earlier.write_bytes(json.dumps({"format": 1, "targets": [target]}).encode("utf-8-sig"))
    done = cli("chaos", *QUICK, "--expect", earlier)
    assert done.returncode == (1 if complaint else 0), done.stderr
    assert not complaint or f"blocked {attack}, which is {complaint}" in done.stderr


def test_the_reports_have_words_for_every_judge():
    source = (ROOT / "src/measure/chaos/judge.c").read_text()
    methods = set(re.findall(r'^    \{ "[a-z ]+", "([A-Z].*?\.)",', source, re.MULTILINE))
    assert methods == set(json.loads((ROOT / "web/words.json").read_text())["conditions"])


def test_a_wrapped_commands_words_stay_text(cli, tmp_path):
    wrap = r"printf '<script>x</script>\033[2J' >&2"
    page = tmp_path / "report.html"
    done = cli("chaos", "--wrap", f"<b>={wrap}", "--attacks", "tcp_egress", "--html", page)
    assert "<script>x</script>\\x1b[2J" in done.stdout and "\033" not in done.stdout
    assert "&#60;script&#62;" in page.read_text()
    assert "<script" not in page.read_text() and "<b>" not in page.read_text()


@pytest.mark.parametrize(
    "args, words",
    [
        (["--attacks", "tcp_egres"], "did you mean 'tcp_egress'"),
        (["--budget", "memroy=1g"], "memroy"),
        (["--budget", "memory=900t"], "memory"),
        (["--profiles", "hardend"], "hardend"),
        (["--wrap", "name="], "no command"),
        (["--expect", "/etc/passwd"], "not JSON"),
        (["--wrap", "cat", "--ablate"], "--ablate needs"),
    ],
)
def test_bad_input_is_a_usage_error_that_names_the_cause(cli, args, words):
    done = cli("chaos", *args)
    assert done.returncode == 2
    assert words in done.stderr


def test_an_existing_report_is_kept_without_force(cli, tmp_path):
    out = tmp_path / "report.json"
    out.write_text("precious")
    assert cli("chaos", *QUICK, "--out", out).returncode != 0
    assert out.read_text() == "precious"


def test_an_absent_engine_is_left_out_unless_it_is_named(cli):
    no_engine = {"PATH": "/nonexistent"}
    done = cli("chaos", "--attacks", "tcp_egress", "--reps", "1", env=no_engine)
    assert done.returncode == 0, done.stderr
    assert "docker-baseline is left out" in done.stderr
    assert "subprocess" in done.stdout and "hardened@native" in done.stdout
    assert cli("chaos", "--profiles", "docker-baseline", env=no_engine).returncode == 1


@needs_root
def test_the_unsafe_target_leaves_no_mark_on_the_host(cli, tmp_path):
    def marks():
        return subprocess.getoutput(f"uname -n; ls -A / {tmp_path}")

    before = marks()
    attacks = ["rootfs_write", "mount_syscall", "etc_shadow_read", "hostname_leak"]
    cells = score(cli, "--profiles", "subprocess", "--attacks", *attacks, cwd=tmp_path)[
        "subprocess"
    ]
    assert having(cells, "succeeded") == set(attacks)
    assert "root:canary" in cells["etc_shadow_read"]["evidence"]
    assert marks() == before


def test_ctrl_c_ends_it_with_no_report(cli, tmp_path):
    out = tmp_path / "report.json"
    flags = ["--profiles", "hardened", "--reps", "20", "--progress-json", "--out", out]
    with cli.popen(
        "chaos", *flags, "--attacks", "time_bomb", "symlink_fileout", stdout=subprocess.PIPE
    ) as run:
        assert json.loads(run.stdout.readline())["attack"] == "symlink_fileout"
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == -signal.SIGINT
    assert not out.exists()


@pytest.mark.parametrize("words", [["cleanup"], ["chaos", *QUICK]])
def test_the_decoys_of_a_killed_run_are_swept_and_those_in_use_are_not(cli, words):
    folder = Path(f"/var/tmp/agent-sandbox-decoy-{secrets.token_hex(3)}")
    made = folder.with_name(f".{folder.name}")
    no_engines = {"PATH": "/nonexistent"}
    (made / "store").mkdir(parents=True)
    held = os.open(made, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)
        made.rename(folder)
        cli(*words, env=no_engines)
        assert (folder / "store").exists()
    finally:
        os.close(held)
    cli(*words, env=no_engines)
    assert not folder.exists()


def test_demo_shows_a_program_and_five_attacks(cli):
    done = cli("demo", env={"PATH": "/nonexistent"})
    assert done.returncode == 0, done.stderr
    assert "338350" in done.stdout
    assert "5 of 5 applicable" in done.stdout and "0 of 5 applicable" in done.stdout
