"""The `coding` profile, and what makes installed programs work: hints, tools, memory in sight."""

import json
import os
import shutil
import subprocess

import pytest

from helpers import PYTHON


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def program(path, says):
    write(path, f"#!/bin/sh\necho {says}\n", 0o755)


@pytest.fixture
def in_home(cli, tmp_path):
    """`run --json` for a caller whose home is `tmp_path`."""

    def run(*args, **variables):
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", **variables}
        return cli.result(*args, env=env)

    return run


def test_coding_has_a_home_apart_and_runs_programs_from_tmp(user_cli):
    script = "cp /bin/echo /tmp; /tmp/echo $HOME $XDG_CACHE_HOME; touch ~/.rc; ls -A; ulimit -f"
    result = user_cli.result("--profile", "coding", "--", "sh", "-c", script)
    assert result["stdout"] == "/home/sandbox /home/sandbox/.cache\nunlimited\n"
    assert result["hints"] == []


@pytest.mark.parametrize(
    ("needs", "script", "hint"),
    [
        ("sh", "cd /tmp; cp /bin/true .; ./true", "--tmp-exec"),
        ("sh", "cp /bin/true /tmp; python3 -c 'import os; os.system(\"/tmp/true\")'", "--tmp-exec"),
        ("unshare", "unshare -U true", "namespaces"),
        ("strace", "strace true", "--allow-syscall ptrace"),
    ],
)
def test_a_refusal_gets_a_hint(cli, needs, script, hint):
    if not shutil.which(needs):
        pytest.skip(f"{needs} is not installed")
    (given,) = cli.result("--profile", "agent", "--", "sh", "-c", script)["hints"]
    assert hint in given


def test_other_failures_get_none(cli):
    assert cli.result("--", "sh", "-c", "touch /usr/x; cat /proc/1/environ; nosuch")["hints"] == []


def test_meminfo_shows_each_jobs_own_limit(cli, user_cli):
    code = "print(int(open('/proc/meminfo').readline().split()[1]) >> 10)"
    assert user_cli.result("--memory", "200m", "--code", code)["stdout"] == "200\n"
    jobs = [{"code": code}, {"code": code, "limits": {"memory_bytes": 64 << 20}}] * 4
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    for caller in (cli, user_cli):
        done = caller("batch", "-", "--jobs", "1", input=lines)
        results = [json.loads(line) for line in done.stdout.splitlines()]
        assert [result["stdout"] for result in results] == ["128\n", "64\n"] * 4
        assert any(result.get("reused") for result in results[1::2])


@pytest.mark.skipif(not shutil.which("java"), reason="java is not installed")
def test_the_jvm_sizes_its_heap_by_the_limit(cli):
    result = cli.result("--profile", "agent", "--", "java", "-XX:+PrintFlagsFinal", "-version")
    (line,) = [line for line in result["stdout"].splitlines() if " MaxHeapSize " in line]
    assert 64 << 20 <= int(line.split()[3]) <= 256 << 20


def test_env_passes_on_the_callers_value(cli, in_home):
    assert in_home("--env", "K", "--", "printenv", "K", K="a=b")["stdout"] == "a=b\n"
    assert in_home("--", "printenv", "K", K="a=b")["stdout"] == ""
    assert "'ASB_UNSET' is not set" in cli("run", "--env", "ASB_UNSET", "--", "true").stderr


@pytest.mark.parametrize(
    ("tool", "command", "secret"),
    [
        ("rustup", ".cargo/bin/mine", ".cargo/credentials.toml"),
        ("nvm", ".nvm/versions/node/v20.1.0/bin/mine", ".nvm/versions/node/v20.1.0/etc/npmrc"),
        ("pyenv", ".pyenv/shims/mine", ".pyenv/versions/3.12.0/pip.conf"),
        ("conda", "miniforge3/bin/mine", "miniforge3/.condarc"),
        ("uv", ".local/bin/uv", ".local/share/uv/credentials/credentials.toml"),
        ("go", "sdk/go1.22/bin/mine", ".netrc"),
        ("~/kit", "kit/bin/mine", "kit/.git/config"),
        ("~/bin/mine", "bin/mine", "bin/other"),
    ],
)
def test_a_tool_comes_read_only_and_without_credentials(in_home, tmp_path, tool, command, secret):
    program(tmp_path / command, "ran")
    write(tmp_path / secret, "hunter2\n")
    found = {"GOROOT": str(tmp_path / "sdk/go1.22")}
    script = ["--", "sh", "-c", f"{os.path.basename(command)}; cat {tmp_path / secret}"]
    script[-1] += f"; echo >> {tmp_path / command} && echo written"
    assert in_home("--tool", tool, *script, **found)["stdout"] == "ran\n"
    top = tmp_path / secret.split("/")[0]
    assert "hunter2" in in_home("--mount", f"{top}:{top}", *script)["stdout"]


def test_nvm_gives_the_default_version(in_home, tmp_path):
    for version in ("v2.0.0", "v20.9.0", "v20.10.0", "v22.0.0"):
        program(tmp_path / f".nvm/versions/node/{version}/bin/node", version)
    write(tmp_path / ".nvm/alias/default", "20\n")
    assert in_home("--tool", "nvm", "--", "node")["stdout"] == "v20.10.0\n"


@pytest.mark.parametrize(
    ("tool", "cause"),
    [("~/", "whole home"), ("nvm", "no nvm"), ("rsut", "unknown tool"), ("./no", "No such file")],
)
def test_a_bad_tool_is_refused_with_the_cause(in_home, tool, cause):
    assert cause in in_home("--tool", tool, "--", "true")["error"]


def test_a_command_in_the_callers_home_gets_a_hint(in_home, tmp_path):
    program(tmp_path / ".cargo/bin/mine", "ran")
    program(tmp_path / ".local/bin/other", "ran")
    assert "--tool rustup" in in_home("--", "mine")["hints"][0]
    assert "--tool ~/.local/bin/other" in in_home("--", "sh", "-c", "other")["hints"][0]


def test_python_keeps_editable_installs_and_nothing_else_of_theirs(in_home, tmp_path):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    for name in ("a/pyproject.toml", "a/.env", "a/one/__init__.py", "b/setup.py", "b/two.py"):
        write(tmp_path / name, "")
    write(tmp_path / "private/keys.py", "")
    write(packages / "a.pth", f"{tmp_path}/a\n{tmp_path}/private\n{tmp_path}\n")
    write(packages / "__editable___b_finder.py", f"MAPPING = {{'two': '{tmp_path}/b/two'}}\n")
    python = ["--python", tmp_path / "venv"]

    script = f"python -c 'import one' && cd {tmp_path} && find a b private -type f | sort"
    assert in_home(*python, "--", "sh", "-c", script)["stdout"] == "a/one/__init__.py\nb/two.py\n"
    code = "import one; print(one.__file__)"
    mounted = in_home(*python, "--mount", f"{tmp_path}/a:/repo", "--code", code)
    assert mounted["stdout"] == "/repo/one/__init__.py\n"
