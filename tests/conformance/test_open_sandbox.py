"""A sandbox that stays open behaves the same on every back end."""

import pytest

from agent_sandbox import Sandbox, SandboxClosedError
from helpers import wait_until

pytestmark = [
    pytest.mark.core,
    pytest.mark.filterwarnings("ignore::UserWarning"),
    # The library runs in pytest's own process, so it has no other user to run as.
    pytest.mark.usefixtures("caller"),
    pytest.mark.parametrize("caller", ["self"]),
]
PATIENCE = 240


@pytest.fixture(scope="module")
def opened(backend):
    selection = {"profile": backend} if backend == "subprocess" else backend.keywords
    with Sandbox("agent", timeout=PATIENCE, grace=60).open(**selection) as sandbox:
        yield sandbox


def test_files_last_from_command_to_command(opened):
    opened.write("in/data.bin", bytes(range(256)))
    assert opened.exec("cp data.bin copy.bin", cwd="in").ok
    assert [(entry, entry.size) for entry in opened.list("in")] == [
        ("copy.bin", 256),
        ("data.bin", 256),
    ]
    assert opened.read("in/copy.bin") == bytes(range(256))


def test_file_calls_follow_links_but_never_to_the_supervisor(opened):
    script = "echo old > tool; chmod 750 tool; ln tool hard; ln -s tool link; ln -s /proc/self proc"
    assert opened.exec(f"mkdir l; cd l; {script}").ok
    opened.write("l/../l/link", "new")
    opened.write("l/plain", "a longer text")
    opened.write("l/plain", "short")
    shown = opened.exec("cat hard plain; stat -c ' %a' tool; ls -A", cwd="l").stdout
    assert shown.split() == ["newshort", "750", "hard", "link", "plain", "proc", "tool"]
    assert opened.read("l/link") == b"new"
    assert opened.exec("test -r l/proc/maps").ok
    with pytest.raises(OSError):
        opened.read("l/proc/maps")
    opened.remove("l")
    assert "l" not in opened.list()


def test_a_timeout_ends_its_command_and_spares_the_others(opened):
    bystander = opened.exec("cat", background=True)
    assert opened.exec("sleep 1000", timeout=0.3).timed_out
    bystander.write("still here")
    bystander.close_stdin()
    assert bystander.wait(PATIENCE).stdout == "still here"


def test_a_kill_ends_all_that_a_command_started(opened):
    tree = opened.exec("setsid sleep 1000 & echo $!; wait", background=True)
    child = int(wait_until(lambda: tree.stdout, "the child's id", PATIENCE))
    # Some boundaries refuse signals between commands, so look in /proc.
    assert opened.exec(f"test -e /proc/{child}").ok
    tree.kill()
    assert tree.wait(PATIENCE).signal == 9
    wait_until(lambda: not opened.exec(f"test -e /proc/{child}").ok, "the child to end")


def test_cells_keep_their_variables_through_an_interrupt(opened):
    assert opened.run_code("x = 1").ok
    assert opened.run_code("while True: pass", timeout=0.3).timed_out
    cell = opened.run_code("import os; print('out'); os.system('echo err >&2'); x + 1")
    assert (cell.text, cell.stdout, cell.stderr) == ("2", "out\n", "err\n")


def test_the_end_of_its_lifetime_ends_the_sandbox(opened):
    opened.set_lifetime(0.1)
    wait_until(lambda: not opened.alive, "the sandbox to end")
    with pytest.raises(SandboxClosedError):
        opened.exec("true")
