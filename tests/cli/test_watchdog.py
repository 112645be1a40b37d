"""With no cgroup, memory that is in no process's count is charged, but only what exists."""

import mmap
import subprocess

import pytest

PAIRS = """
import socket, time
pairs = [socket.socketpair() for _ in range(400)]
for ours, theirs in pairs:
    ours.send(bytes({size}))
    {then}
time.sleep({seconds})
"""

RESERVE = """
import mmap, time
shared = mmap.mmap(-1, 1 << 30)
shared[:4] = b'used'
for _ in range(8):
    b'x' * (8 << 20)
time.sleep(0.2)
print('reserved')
input()
time.sleep(0.1)
"""


@pytest.fixture
def watched(user_cli):
    if user_cli.result("--", "true")["enforced"]["memory"] != "watchdog":
        pytest.skip("this user has a memory cgroup")
    return ["--memory", "32m", "--nofile", 1024, "--timeout", 60]


@pytest.mark.parametrize("then", ["pass", "ours.close()"])
def test_unread_sockets_count_even_when_the_sender_has_gone(user_cli, watched, then):
    result = user_cli.result(*watched, "--code", PAIRS.format(size=100_000, then=then, seconds=600))
    assert (result["status"], result["limits_hit"]) == ("out_of_memory", ["memory"])


def test_sockets_with_little_in_them_count_for_little(user_cli, watched):
    result = user_cli.result(*watched, "--code", PAIRS.format(size=1, then="pass", seconds=0.2))
    assert result["status"] == "ok"


def test_connections_that_wait_at_a_listener_count(user_cli, watched):
    code = """
import socket, time
listener = socket.socket(socket.AF_UNIX)
listener.bind('door')
listener.listen(1024)
for _ in range(400):
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect('door')
        caller.send(bytes(150_000))
time.sleep(600)
"""
    assert user_cli.result(*watched, "--code", code)["status"] == "out_of_memory"


def test_a_process_that_the_program_stopped_stays_stopped_through_a_count(user_cli, watched):
    code = """
import os, signal, time
if (child := os.fork()) == 0:
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)
os.waitpid(child, os.WUNTRACED)
held = [os.dup(0) for _ in range(3000)]  # which make the count slow
for _ in range(10):
    held += [os.pipe() for _ in range(25)]
    time.sleep(0.03)
print(os.waitpid(child, os.WNOHANG | os.WCONTINUED))
"""
    assert user_cli.result(*watched, "--nofile", 4096, "--code", code)["stdout"] == "(0, 0)\n"


def test_a_pipe_that_many_processes_hold_counts_once(user_cli, watched):
    code = """
import os, subprocess
ends = [fd for _ in range(60) for fd in os.pipe()]
for child in [subprocess.Popen(['sleep', '0.5'], pass_fds=ends) for _ in range(20)]:
    child.wait()
"""
    assert user_cli.result(*watched, "--code", code)["status"] == "ok"


def test_a_reserved_shared_mapping_is_free_though_a_neighbour_fills_its_own(user_cli, watched):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with user_cli.popen("run", "-i", *watched, "--code", RESERVE, **pipes) as run:
        assert run.stdout.readline() == b"reserved\n"
        with mmap.mmap(-1, 64 << 20) as neighbours:
            neighbours.write(bytes(len(neighbours)))
            run.communicate(b"\n")
    assert run.returncode == 0
