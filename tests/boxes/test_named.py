"""Named sandboxes, from the command line and from Python."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from agent_sandbox import AsyncSandbox, Sandbox, SandboxClosedError, SandboxError, UsageError
from helpers import PYTHON, wait_until
from processes import children, is_running


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("long" * 30)))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def listed(command):
    return {box["name"]: box for box in json.loads(command("box", "list", "--json").stdout)}


@contextlib.contextmanager
def opened(command, *flags, name="dev"):
    done = command("box", "open", name, *flags)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    try:
        yield lambda line, *more, **options: command(
            "box", "exec", name, *more, "--", "sh", "-c", line, **options
        )
    finally:
        command("box", "close", name)


def test_a_command_without_dashes_is_sent_to_no_flag_that_exec_lacks(cli):
    assert cli("box", "exec", "dev", "ls").stderr.endswith("'ls'; a command goes after --\n")
    assert "a script goes after --file" in cli("run", "ls").stderr


def test_a_script_drives_one_as_an_ordinary_user(user_cli, user_dir, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    with opened(user_cli, "--profile", "coding") as sh:
        assert sh("cat > note; sleep 600 > /dev/null 2>&1 &", "-i", input="kept").returncode == 0
        done = sh("cat note; grep -lx sleep /proc/*/comm >&2; exit 3")
        assert (done.returncode, done.stdout) == (3, "kept")
        assert "/comm" in done.stderr
        result = json.loads(sh("sleep 60", "--json", "--timeout", "0.2").stdout)
        assert (result["status"], result["profile"]) == ("timed_out", "coding")
        assert result["enforced"]["seccomp"] == "allow-list"
        assert "/dev/pts/" in sh("tty", "--tty").stdout
        assert "open already" in user_cli("box", "open", "dev").stderr
        assert list(listed(user_cli)) == ["dev"]
    assert listed(user_cli) == {}
    assert list(user_dir.glob(".cache/agent-sandbox/*s*/dev")) == []
    done = sh("true")
    assert done.returncode == 125 and "no sandbox named 'dev'" in done.stderr


@pytest.mark.parametrize("name", ["", "../x", "a:b", ".hidden", "n" * 65])
def test_a_bad_name_is_refused(cli, name):
    for verb in ("open", "close"):
        done = cli("box", verb, name)
        assert done.returncode == 2 and "cannot be a sandbox's name" in done.stderr


def test_a_failed_open_says_why_and_frees_the_name(cli):
    done = cli("box", "open", "dev", "--snapshot", "absent")
    assert done.returncode != 0 and "absent" in done.stderr
    assert not os.listdir(Path(os.environ["XDG_CACHE_HOME"], "agent-sandbox/boxes"))


def test_cp_names_its_destination_as_cp_does(cli, tmp_path):
    (tmp_path / "src/empty").mkdir(parents=True)
    (tmp_path / "src/a b").write_bytes(content := os.urandom(3 << 20))

    def cp(source, destination):
        done = cli("box", "cp", source, destination, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stderr

    with opened(cli) as sh, opened(cli, name="other") as other:
        cp("src", "dev:")
        cp("src/a b", "dev:/tmp/renamed")
        sh("ln -s /etc/passwd src/link; mkfifo src/fifo")
        warnings = cp("dev:src", "back")
        assert "src/link" in warnings and "src/fifo" in warnings
        assert sorted(os.listdir(tmp_path / "back")) == ["a b", "empty"]
        cp("dev:/tmp/renamed", "back")
        cp("dev:src/a b", "one")
        for name in ("back/a b", "back/renamed", "one"):
            assert (tmp_path / name).read_bytes() == content
        cp("dev:/tmp/renamed", "other:across")
        assert other("cat across", text=False).stdout == content
        assert cli("box", "cp", "dev:absent", tmp_path).returncode == 1


def test_diff_apply_and_snapshot(cli, tmp_path):
    (repo := tmp_path / "repo").mkdir()
    (repo / "file").write_text("old\n")
    with opened(cli, "--mount", f"{repo}:/repo:overlay") as sh:
        sh("echo new > /repo/file; echo evil > /repo/.envrc; echo kept > note")
        assert "-old\n+new\n" in cli("box", "diff", "dev").stdout
        with Sandbox().connect("dev") as box:
            assert {c.path: bool(c.left_out) for c in box.changes()} == {
                ".envrc": True,
                "file": False,
            }
            with pytest.raises(UsageError, match="cannot be forked"):
                box.fork()
        assert cli("box", "snapshot", "dev", "saved").returncode == 0
        assert "already" in cli("box", "snapshot", "dev", "saved").stderr
        assert (repo / "file").read_text() == "old\n"
        done = cli("box", "apply", "dev")
        assert done.stdout.split() == ["modified", "file"] and ".envrc" in done.stderr
    assert os.listdir(repo) == ["file"] and (repo / "file").read_text() == "new\n"
    assert cli("run", "--snapshot", "saved", "--", "cat", "note").stdout == "kept\n"


def test_a_connected_sandbox_is_an_ordinary_one_and_is_only_left(cli):
    serve = ["python3", "-m", "http.server", "8000"]

    def fetch(box):
        with contextlib.suppress(OSError):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://{box.forward(8000)}/page").read()

    async def again():
        async with AsyncSandbox().connect("dev") as box:
            return await box.read_text("page")

    with opened(cli, "--profile", "agent"):
        with Sandbox().connect("dev") as box, Sandbox().connect("dev") as second:
            box.write("page", "hello")
            box.run_code("x = 6")
            assert box.run_code("x * 7").text == "42"
            assert second.exec("cat page").stdout == "hello"
            box.exec(serve, background=True)
        with Sandbox().connect("dev") as box:
            assert wait_until(lambda: fetch(box), "the server") == b"hello"
            assert asyncio.run(again()) == "hello"
            cli("box", "close", "dev")
            with pytest.raises(SandboxClosedError):
                box.read("page")
    with pytest.raises(SandboxError, match="no sandbox named"):
        Sandbox().connect("dev")


def test_a_stuck_or_killed_client_holds_up_no_other(cli):
    with opened(cli) as sh:
        flood = "touch began; head -c 30000000 /dev/zero; touch ended"
        words = ["box", "exec", "dev", "--timeout", "none", "--", "sh", "-c", flood]
        with cli.popen(*words, stdout=subprocess.PIPE) as stuck:
            stuck.stdout.read(1)
            assert sh("ls").stdout == "began\n"
            stuck.kill()
        wait_until(lambda: "ended" in sh("ls").stdout, "the command to go on")
        data = os.urandom(20 << 20)
        done = sh("cat", "-i", "--timeout", "none", input=data, text=False)
        assert (done.stdout == data, done.stderr) == (True, b"")


def test_ctrl_c_ends_the_command_and_not_the_sandbox(cli):
    with opened(cli) as sh:
        words = ["box", "exec", "dev", "--", "sh", "-c", "echo; exec sleep 600"]
        with cli.popen(*words, stdout=subprocess.PIPE) as running:
            running.stdout.readline()
            running.send_signal(signal.SIGINT)
            assert running.wait() == -signal.SIGINT
        assert sh("grep -lx sleep /proc/*/comm").returncode == 1


def test_the_log_and_the_proxy_are_the_sandboxs_own(cli, tmp_path):
    log = tmp_path / "log"
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
        code = f"import urllib.request as u; u.urlopen('http://refused.test:{port}')"
        with opened(cli, "--audit-log", log, "--allow-host", f"127.0.0.1:{port}") as sh:
            result = json.loads(sh(f'python3 -c "{code}"', "--json").stdout)
            assert "network" in result["limits_hit"] and "refused.test" in str(result["hints"])
            assert json.loads(sh("true", "--json").stdout)["limits_hit"] == []
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    events = " ".join(entry["event"] for entry in entries)
    assert events == "opened command network limit result command result closed"
    assert len({entry["run"] for entry in entries}) == 1


def test_it_ends_at_its_lifetime(cli):
    with opened(cli, "--lifetime", "500"):
        holder = listed(cli)["dev"]
        assert 400 < holder["seconds_left"] <= 500
        with Sandbox().connect("dev") as box:
            sleeper = box.exec("sleep 600", background=True)
            with Sandbox().connect("dev") as second:
                second.set_lifetime(0.1)
            assert "lifetime" in sleeper.wait().error
        wait_until(lambda: not is_running(holder["pid"]), "the holder to end")
        assert cli("cleanup").stdout.count("named sandbox") == 0


def test_a_killed_holder_leaves_nothing_after_cleanup(cli):
    cache = Path(os.environ["XDG_CACHE_HOME"], "agent-sandbox")
    with opened(cli, "--profile", "coding"), opened(cli, name="other"):
        pid = listed(cli)["dev"]["pid"]
        (keeper,) = children(pid)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_running(keeper), "the keeper to end")
        assert list(listed(cli)) == ["other"]
        assert "removed named sandbox dev\n" in cli("cleanup").stdout
        assert (os.listdir(cache / "boxes"), os.listdir(cache / "storage")) == (["other"], [])


ASK = r"""
import os, socket, struct, sys
os.chdir(sys.argv[1])
holder = socket.socket(socket.AF_UNIX)
holder.connect("socket")
print("connected", flush=True)
body = (struct.pack(">I", 1) + b"\0") * 2 + struct.pack(">II", 0, 1) + b"\0" + bytes(8)
holder.sendall(struct.pack(">I", len(body)) + body)
print(holder.recv(4, socket.MSG_WAITALL) and holder.makefile("rb").read())
"""


def test_a_sandbox_that_can_see_the_socket_gets_no_answer(user_cli, user_dir):
    """The mount comes before the socket, since a folder that holds one cannot be mounted."""
    user_cli("box", "open", "first", "--snapshot", "absent")
    boxes = user_dir / ".cache/agent-sandbox/boxes"
    spy = ["sh", "-c", 'echo; read go; python3 -c "$0" /boxes/dev', ASK]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    flags = ["-i", "--timeout", "120", "--mount", f"{boxes}:/boxes"]
    with user_cli.popen("run", *flags, "--", *spy, **pipes) as running:
        running.stdout.readline()
        with opened(user_cli):
            heard = running.communicate("go\n")[0]
            outside = [*user_cli.argv[:-1], PYTHON, "-c", ASK, boxes / "dev"]
            control = subprocess.check_output(outside, text=True, cwd="/")
    assert "connected" in heard and "seconds_left" not in heard
    assert "seconds_left" in control
