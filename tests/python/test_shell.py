"""`box.shell()`: what lasts in it, and what must not wedge it."""

import asyncio

import pytest

from agent_sandbox import AsyncSandbox, Sandbox, SandboxClosedError, UsageError

STATE = "echo $PWD $EXPORTED $plain $(greet)"
KEPT = "/tmp 1 2 hi\n"


@pytest.fixture
def shell():
    with Sandbox().open(profile="agent", grace=0.1, memory="64m", tmp="1m") as box:
        shell = box.shell()
        box.write("setup", "cd /tmp; export EXPORTED=1; plain=2; greet() { echo hi; }")
        assert shell.run("source setup").ok
        yield shell


@pytest.mark.parametrize(
    ("command", "code"),
    [("exit 3", 3), ("set -e; false; echo no", 1), ("if", 2), ("echo 'open", 2), ("cat", 0)],
)
def test_the_state_outlasts(shell, command, code):
    result = shell.run(command)
    assert (result.exit_code, result.stdout) == (code, "")
    assert shell.run(STATE).stdout == KEPT


@pytest.mark.parametrize("command", ["while :; do :; done", "(trap '' TERM; sleep 99)"])
def test_a_timeout_ends_only_its_command(shell, command):
    shell.run("sleep 100 & earlier=$!")
    result = shell.run(f"{command}; echo no", timeout=0.2)
    assert (result.status, result.exit_code, result.stdout) == ("timed_out", 124, "")
    assert shell.run(f"kill -0 $earlier && {STATE}").stdout == KEPT


def test_each_command_has_its_own_limits(shell):
    assert shell.run("yes | head -c 30000000").limits_hit == ["output"]
    assert shell.run("head -c 2000000 /dev/zero >big; rm big; false").exit_code == 1
    assert shell.run("python3 -c 'b\"x\" * 10**9'").out_of_memory
    result = shell.run("echo $EXPORTED")
    assert (result.stdout, result.stderr, result.limits_hit) == ("1\n", "", [])


def test_input_variables_and_a_long_command(shell):
    assert shell.run("cat; printenv A", stdin="in\0", env={"A": "it's"}).stdout == "in\0it's\n"
    assert shell.run("echo $A").stdout == "\n"
    assert shell.run("wc -c <<'END'\n" + ("'" * 99 + "\n") * 2000 + "END").stdout == "200000\n"
    with pytest.raises(UsageError):
        shell.run("true", env={"a;b": ""})


def test_a_job_that_keeps_printing(shell):
    shell.run("yes >&2 &")
    assert shell.run(STATE).stdout == KEPT


def test_a_killed_shell_leaves_its_folder_and_exports(shell):
    assert "shell itself" in shell.run("kill -9 $$").hints[0]
    assert shell.run("echo $PWD $EXPORTED $plain").stdout == "/tmp 1\n"
    shell.close()
    with pytest.raises(SandboxClosedError):
        shell.run("true")


def test_the_twin_can_be_cancelled():
    async def main():
        async with AsyncSandbox().open(profile="agent") as box, box.shell() as shell:
            await shell.run("x=1")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(shell.run("sleep 99"), 0.2)
            return (await shell.run("echo $x")).stdout

    assert asyncio.run(main()) == "1\n"
