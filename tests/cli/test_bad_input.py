"""Bad input gets exit 125 and one error that names the cause, with --json or without."""

import json

import pytest

TRUE = ["--", "true"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], ["--code", "--file"]),
        (["--code", "1", *TRUE], ["only one"]),
        (["script.py"], ["script.py", "--file"]),
        (["--file", "absent.py"], ["absent.py", "No such file"]),
        (["--file", "."], ["directory"]),
        (["--file", "-", "-i"], ["standard input"]),
        (["--file-in", "absent", *TRUE], ["absent", "No such file"]),
        (["--file-in", "small:../up", *TRUE], ["../up"]),
        (["--file-in", "big", "--workspace", "1m", *TRUE], ["big", "workspace"]),
        (["--timeout", "0", *TRUE], ["timeout", "above 0"]),
        (["--timeout", "3601", *TRUE], ["timeout", "3600"]),
        (["--timeout", "nan", *TRUE], ["timeout", "nan"]),
        (["--timeout"], ["--timeout", "value"]),
        (["--memory", "lots", *TRUE], ["memory", "lots", "128m"]),
        (["--memory", "512", *TRUE], ["memory", "512m"]),
        (["--memory", "-1", *TRUE], ["memory", "-1"]),
        (["--memory", "99999999999999999999g", *TRUE], ["memory"]),
        (["--pids", "1.5", *TRUE], ["pids", "whole"]),
        (["--memroy", "1g", *TRUE], ["--memroy", "--memory"]),
        (["--profile", "hardend", *TRUE], ["hardend", "'hardened'"]),
        (["--profile", "bad.ini", *TRUE], ["bad.ini:2", "memroy", "'memory'"]),
        (["--backend", "nativ", *TRUE], ["nativ", "native"]),
        (["--language", "cobol", "--code", "1"], ["cobol", "python"]),
        (["--env", "=x", *TRUE], ["env", "NAME=VALUE"]),
        (["--cwd", "../x", *TRUE], ["../x"]),
        (["--mount", "absent:/data", *TRUE], ["absent", "No such file"]),
        (["--mount", ".:relative", *TRUE], ["relative", "absolute"]),
        (["--workdir", "/usr", *TRUE], ["/usr", "system folder"]),
        (["--user", "me", *TRUE], ["me", "UID"]),
        (["--allow-syscall", "no_such_call", *TRUE], ["no_such_call"]),
        (["--python", "/no/python", "--code", "1"], ["/no/python"]),
        (["--rootfs", "/no/root", *TRUE], ["/no/root"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_the_error_names_the_cause(cli, tmp_path, args, words):
    (tmp_path / "small").write_text("x")
    (tmp_path / "big").write_bytes(bytes(2 << 20))
    (tmp_path / "bad.ini").write_text("extends = hardened\nmemroy = 1g\n")

    plain = cli("run", *args, cwd=tmp_path)
    assert (plain.returncode, plain.stdout) == (125, "")
    assert plain.stderr.startswith("agent-sandbox: error: ")
    for word in words:
        assert word in plain.stderr

    machine = cli("run", "--json", *args, cwd=tmp_path)
    result = json.loads(machine.stdout)
    assert (machine.returncode, result["exit_code"], result["status"]) == (125, 125, "error")
    assert all(word in " ".join([result["error"], *result["hints"]]) for word in words)


def test_json_counts_even_after_the_bad_flag(cli):
    assert json.loads(cli("run", "--nope", "--json").stdout)["status"] == "error"


def test_an_error_cannot_carry_escape_sequences_to_the_terminal(cli):
    assert "\x1b" not in cli("run", "--file", "\x1b[2Jabsent").stderr


def test_an_unknown_command_is_a_usage_error_with_the_nearest_one(cli):
    done = cli("docter")
    assert done.returncode == 2
    assert "'doctor'" in done.stderr
