"""The built-in profiles, users' profile files, and the flags that override both."""

import json

import pytest

from helpers import ROOT

MIB = 1 << 20
GIB = 1024 * MIB
KEYS = "user network workdir workspace tmp memory cpus pids nofile fsize timeout grace".split()
CONTRACT = {
    "subprocess": [None, "full", None, None, None, None, None, None, None, None, 10, 2],
    "docker-baseline": ["0:0", None, "/work", None, None, 512 * MIB, 2, 512, 1024, 64 * MIB, 10, 2],
    "hardened": [
        "65534:65534",
        "none",
        "/work",
        32 * MIB,
        16 * MIB,
        128 * MIB,
        1,
        64,
        256,
        8 * MIB,
        10,
        2,
    ],
    "agent": [
        "10001:10001",
        "none",
        "/workspace",
        256 * MIB,
        64 * MIB,
        512 * MIB,
        1,
        256,
        1024,
        256 * MIB,
        30,
        5,
    ],
    "judge": [
        "65534:65534",
        "none",
        "/work",
        256 * MIB,
        256 * MIB,
        1024 * MIB,
        1,
        256,
        1024,
        256 * MIB,
        30,
        2,
    ],
    "coding": [
        "10001:10001",
        "none",
        "/workspace",
        10 * GIB,
        10 * GIB,
        4 * GIB,
        2,
        2048,
        8192,
        None,
        600,
        5,
    ],
}


@pytest.fixture
def profiles(cli, no_engines, tmp_path):
    def listed(*names):
        done = cli("profiles", "--json", *names, env=no_engines, cwd=tmp_path, check=True)
        return {entry["name"]: entry for entry in json.loads(done.stdout)["profiles"]}

    return listed


def test_the_built_in_profiles_have_the_documented_limits(profiles):
    listed = profiles()
    assert {name: [p["settings"][key] for key in KEYS] for name, p in listed.items()} == CONTRACT
    assert listed.pop("judge")["settings"]["output-limit"] == 64 * MIB
    assert {p["settings"]["output-limit"] for p in listed.values()} == {MIB}


def test_what_is_listed_as_enforced_is_what_a_run_enforces(cli, profiles):
    listed = profiles()
    assert listed["hardened"]["enforced"] == cli.result("--", "true")["enforced"]
    assert not listed["docker-baseline"]["available"]
    assert "docker" in listed["docker-baseline"]["error"]


def test_the_table_shows_limits_and_mechanisms(cli, no_engines):
    lines = [line.split() for line in cli("profiles", env=no_engines).stdout.splitlines()]
    assert "memory none 512 MiB 128 MiB 512 MiB 1 GiB 4 GiB".split() in lines
    assert "Enforced here, on subprocess nothing native native native native".split() in lines


def test_a_copy_of_a_built_in_profile_loads_but_does_not_pass_for_it(profiles, tmp_path):
    (tmp_path / "hardened.ini").write_bytes((ROOT / "profiles/hardened.ini").read_bytes())
    listed = profiles("hardened", "hardened.ini")
    assert listed["hardened.ini"]["settings"] == listed["hardened"]["settings"] | {
        "profile": "hardened.ini"
    }


def test_a_file_extends_a_file_with_paths_relative_to_itself(cli, tmp_path):
    (tmp_path / "team/data").mkdir(parents=True)
    (tmp_path / "team/data/a").write_text("shared\n")
    (tmp_path / "team/base.ini").write_text("extends = agent\nmount = data:/data\nenv = A=base\n")
    (tmp_path / "mine.ini").write_bytes(b"\xef\xbb\xbfextends = team/base.ini\r\nnofile = 99\r\n")
    script = "cat /data/a; echo $A $(id -u) $(ulimit -n)"
    r = cli.result(
        "--env", "A=flag", "--profile", "mine.ini", "--", "sh", "-c", script, cwd=tmp_path
    )
    assert (r["profile"], r["stdout"]) == ("mine", "shared\nflag 10001 99\n")


def test_a_circle_of_extends_is_an_error(cli, tmp_path):
    (tmp_path / "a.ini").write_text("extends = a.ini\n")
    assert "circle" in cli("run", "--profile", "a.ini", "--", "true", cwd=tmp_path).stderr


def test_the_subprocess_profile_warns_even_when_quiet(cli):
    done = cli("run", "--quiet", "--profile", "subprocess", "--", "true")
    assert done.returncode == 0
    assert "subprocess" in done.stderr


@pytest.mark.parametrize("name", ["default", "docker-baseline"])
def test_only_the_alias_default_warns_that_it_is_not_hardened(cli, no_engines, name):
    done = cli("run", "--json", "--profile", name, "--", "true", env=no_engines)
    assert ("not hardened" in done.stderr) == (name == "default")
    assert json.loads(done.stdout)["profile"] == "docker-baseline"
