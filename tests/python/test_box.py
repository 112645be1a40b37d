"""Sandbox.open: files, commands and the end of an open sandbox."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_sandbox import Sandbox, SandboxClosedError
from helpers import wait_until

pytestmark = pytest.mark.usefixtures("no_leaks")


def test_a_folder_goes_in_and_comes_out(box, tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/build é.sh").write_text("#!/bin/sh\necho $WORD $(cat) > out.txt\n")
    (tmp_path / "repo/build é.sh").chmod(0o755)
    box.upload(f"{tmp_path}/repo/")
    assert box.exec(["./build é.sh"], cwd="repo", env={"WORD": "a"}, stdin="b").ok
    box.download("repo/*.txt", tmp_path / "back")
    assert (tmp_path / "back/repo/out.txt").read_text() == "a b\n"


def test_files_can_be_made_listed_renamed_and_removed(box):
    box.write("a/b.txt", "é")
    box.mkdir("a/c")
    box.rename("a/b.txt", "a/d.txt")
    assert [(entry.name, entry.is_dir) for entry in box.list("a")] == [
        ("c", True),
        ("d.txt", False),
    ]
    assert box.read_text(f"{box.workdir}/a/d.txt") == "é"
    box.remove("a")
    assert "a" not in box.list()


def test_file_errors_are_those_of_the_host(box, tmp_path):
    box.mkdir("folder")
    with pytest.raises(FileNotFoundError, match="absent"):
        box.read("absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        box.upload(tmp_path / "absent")
    with pytest.raises(FileExistsError):
        box.mkdir("folder", exist_ok=False)
    with pytest.raises(TypeError):
        box.write("five", 5)


def test_a_file_that_does_not_fit_is_refused_and_the_sandbox_lasts():
    with Sandbox().open(workspace="1m") as box:
        with pytest.raises(OSError) as raised:
            box.write("big", bytes(2 << 20))
        assert raised.value.errno == errno.ENOSPC
        box.write("small", b"x")
        assert box.read("small") == b"x"


def test_what_a_command_leaves_running_lasts_until_the_sandbox_closes(box, sleeper):
    assert box.exec(f"{sleeper.line} &").ok
    sleeper.await_start()
    assert box.exec("true").ok and sleeper.running()
    box.close()
    assert not sleeper.running()
    with pytest.raises(SandboxClosedError):
        box.list()


def test_a_timeout_ends_the_whole_tree(box, sleeper):
    script = f"(setsid {sleeper.line} &); echo started; sleep 1000"
    result = box.exec(script, timeout=0.3)
    assert result.timed_out and result.stdout in ("started\n", "")
    assert not sleeper.running()
    assert box.exec("true").ok


def test_running_out_of_memory_ends_one_command(sleeper):
    with Sandbox().open(memory="64m", timeout=60) as box:
        bystander = box.exec("cat", background=True)
        result = box.exec(f"{sleeper.line} & python3 -c 'b\"x\" * 2**28'; sleep 1000")
        assert result.out_of_memory and not result.timed_out
        assert not sleeper.running()
        bystander.close_stdin()
        assert bystander.wait().ok
        assert not box.exec("true").out_of_memory


def test_limits_hold_for_the_sandbox_as_a_whole():
    forks = "i=0; while [ $i -lt 12 ]; do sleep 1000 & i=$((i + 1)); done"
    with Sandbox().open(pids=20) as box:
        assert box.exec(forks).ok
        assert not box.exec(forks).ok


def test_a_background_command_streams_and_takes_signals(box):
    seen = []
    script = "trap 'echo bye; exit 7' TERM; read word; echo $word; while :; do sleep 0.05; done"
    process = box.exec(script, background=True, on_stdout=seen.append)
    process.write("hello\n")
    wait_until(lambda: process.stdout == "hello\n", "the echo")
    assert process.poll() is None
    with pytest.raises(TimeoutError):
        process.wait(0.01)
    process.send_signal(signal.SIGTERM)
    assert (process.wait().exit_code, "".join(seen)) == (7, "hello\nbye\n")
    with pytest.raises(BrokenPipeError):
        process.write("late")


def test_a_server_in_the_background_answers_later_commands(box):
    box.write("page.txt", "served")
    server = box.exec("python3 -m http.server -b 127.0.0.1 8000", background=True)
    wait_until(lambda: "Serving" in server.stdout, "the server")
    fetch = "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/page.txt').read()"
    assert box.run_code(fetch).text == "b'served'"


def test_closing_ends_the_calls_of_other_threads(box, sleeper):
    background = box.exec("sleep 1000", background=True)
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(box.exec, sleeper.argv, timeout=3600)
        sleeper.await_start()
        box.close()
        assert blocked.result().status == "error"
    assert background.wait().status == "error"


def test_a_forgotten_sandbox_closes(sleeper):
    box = Sandbox().open()
    box.exec(f"{sleeper.line} &")
    sleeper.await_start()
    del box
    wait_until(lambda: not sleeper.running(), "the sandbox to close")


def test_lifetime_ends_it():
    with Sandbox().open(lifetime=0.2) as box:
        wait_until(lambda: not box.alive, "the lifetime to pass")
        with pytest.raises(SandboxClosedError, match="lifetime"):
            box.run_code("1")


def test_a_forked_child_cannot_use_or_close_it(box):
    child = os.fork()
    if child == 0:
        box.close()
        os._exit(int(box.alive))
    assert os.waitpid(child, 0)[1] == 0
    assert box.exec("true").ok
