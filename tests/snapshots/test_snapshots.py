"""Snapshots and forks, on the host's folders. tests/engines/snapshots has those on an image."""

import asyncio
import json
import os
import socket
import stat

import pytest

from agent_sandbox import AsyncSandbox, Sandbox, SandboxError, UsageError
from helpers import wait_until

ODD_TREE = """
mkdir -p a/b shut && echo deep > a/b/f && ln a/b/f twin && ln -s /etc/shadow link && mkfifo pipe
echo hidden > shut/f && chmod 0 shut/f shut && cp /bin/true suid && chmod 4755 suid
truncate -s 60M sparse && echo end >> sparse && touch -d 2001-02-03 a/b/f
touch "$(printf '\\377')"
"""
LOOK = "stat -c '%N %A %h %s %Y' twin a/b/f link sparse; stat -c %A shut; ls -b"


def sh(box, line):
    result = box.exec(line)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def stored(store):
    return [path.name for folder in ("layers", "staging") for path in (store / folder).iterdir()]


def test_a_snapshot_keeps_odd_files_and_is_the_base_of_another(user_cli, user_dir, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    first = user_cli("run", "--fsize", "1g", "--save", "one", "--", "sh", "-ec", ODD_TREE + LOOK)
    assert first.returncode == 0, first.stderr
    assert user_cli("run", "--snapshot", "one", "--", "sh", "-c", LOOK).stdout == first.stdout

    change = "rm -r a link; mkdir a; touch a/new; chmod 700 shut; chmod 600 shut/f"
    second = user_cli("run", "--snapshot", "one", "--save", "two", "--", "sh", "-ec", change)
    assert second.returncode == 0, second.stderr
    assert user_cli("image", "remove", "one").returncode == 0
    look = "ls a; cat shut/f twin; test -p pipe && ! test -L link && stat -c %a suid"
    assert user_cli("run", "--snapshot", "two", "--", "sh", "-c", look).stdout == (
        "new\nhidden\ndeep\n755\n"
    )
    [listed] = json.loads(user_cli("image", "list", "--json").stdout)
    assert listed["size_bytes"] < 1 << 20
    assert user_cli("image", "remove", "two").returncode == 0
    assert stored(user_dir / ".local/share/agent-sandbox") == []


def test_save_needs_exit_0_and_a_free_name(cli, store):
    assert cli("run", "--save", "s", "--", "false").returncode == 1
    assert "there is no snapshot 's'" in cli("run", "--snapshot", "s", "--", "true").stderr
    assert cli("run", "--save", "s", "--code", "open('v', 'w').write('1')").returncode == 0
    taken = cli("run", "--save", "s", "--", "echo", "ran")
    assert (taken.returncode, taken.stdout) == (125, "")
    assert "--force" in taken.stderr
    assert cli("run", "--snapshot", "s", "--", "ls", "-A").stdout == "v\n"
    assert cli("run", "--save", "s", "--force", "--", "touch", "w").returncode == 0
    assert cli("run", "--snapshot", "s", "--", "ls", "-A").stdout == "w\n"
    assert len(stored(store)) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--backend", "landlock", "--save", "s"], "landlock back end cannot honour --save"),
        (["--backend", "docker", "--snapshot", "s"], "docker back end cannot honour --snapshot"),
        (["--save", "../x y"], "must start with a letter"),
        (["--force"], "goes with --save"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_run(cli, flags, words):
    done = cli("run", *flags, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_the_name_alone_brings_back_every_folder_and_no_secret(tmp_path, store, storage):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/old").touch()
    layout = {"workdir": "/job", "home": "/home/me", "mounts": [f"{tmp_path}/project:/p:overlay"]}
    with Sandbox().open(writable_root=True, storage=storage, env={"K": "s3cret"}, **layout) as box:
        sh(box, "echo 1 > w; echo 2 > ~/h; echo 3 > /r; echo 4 > /p/m; rm /p/old; touch /tmp/t")
        box.snapshot("all")
    with Sandbox().open(snapshot="all") as box:
        assert sh(box, "pwd; cat w ~/h /r /p/*; ls /tmp; echo $K") == "/job\n1\n2\n3\n4\n\n"
        assert box.exec("touch /r").exit_code != 0
    assert "s3cret" not in next((store / "names").iterdir()).read_text()
    assert os.listdir(tmp_path / "project") == ["old"]
    with pytest.raises(UsageError, match="--workdir /job"):
        Sandbox().open(snapshot="all", workdir="/other")
    with pytest.raises(UsageError, match="would hide"):
        Sandbox().open(snapshot="all", mounts=[f"{tmp_path}/project:/p"])


def test_forks_outlive_their_parent_and_leave_nothing(cli, store):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Sandbox().open(publish=[f"{port}:8000"]) as box:
        box.write("base", "base")
        forks = box.fork(3)
        box.write("late", "")
    for number, fork in enumerate(forks):
        fork.write(f"own{number}", "")
    [grandchild] = forks[0].fork()
    assert cli("image", "prune").returncode == 0
    for number, fork in enumerate(forks):
        assert fork.list() == ["base", f"own{number}"]
        fork.close()
    assert grandchild.read_text("base") == "base"
    assert grandchild.list() == ["base", "own0"]
    grandchild.close()
    assert stored(store) == []


def test_a_snapshot_of_a_fork_keeps_what_the_fork_stood_on():
    async def flow():
        async with AsyncSandbox().open() as box:
            await box.write("main.h", "#define ANSWER 42\n")
            [fork] = await box.fork(1)
        async with fork:
            await fork.snapshot("kept")

    asyncio.run(flow())
    code = '#include "main.h"\nint main(void) { return ANSWER; }'
    assert Sandbox(snapshot="kept").run(code, language="c").exit_code == 42


def test_a_busy_program_is_caught_at_one_moment_and_goes_on():
    mover = "from os import *\nwhile 1: rename('a/token', 'z/token'), rename('z/token', 'a/token')"
    with Sandbox().open() as box:
        sh(box, "mkdir a m z; touch a/token; cd m; seq 200 | xargs touch")
        box.write("mover.py", mover)
        shell = box.exec(["bash", "-mc", "python3 mover.py; touch gave-up"], background=True)
        wait_until(lambda: box.list("z"), "the mover")
        for _ in range(5):
            with box.fork()[0] as fork:
                assert len(fork.list("a") + fork.list("z")) == 1
        wait_until(lambda: box.list("z"), "the mover to go on")
        wait_until(lambda: box.list("a"), "the mover to go on")
        assert shell.poll() is None
        assert "gave-up" not in box.list()


def test_links_and_forged_attributes_gain_nothing(store):
    with Sandbox().open() as box:
        sh(box, "head -c 1M /dev/urandom > f; for i in $(seq 50); do ln f f$i; done; chmod 6777 f")
        sh(box, "mkdir d")
        box.exec(["python3", "-c", "import os; os.setxattr('d', 'user.overlay.opaque', b'y')"])
        box.snapshot("s")
    [top] = store.glob("layers/*/fs")
    assert {path.stat().st_ino for path in top.glob("f*")} == {(top / "f").stat().st_ino}
    assert stat.S_IMODE((top / "f").stat().st_mode) == 0o777
    assert (top / "f").stat().st_uid == os.geteuid()
    assert os.listxattr(top / "d") == []


def test_a_tree_too_deep_is_refused_and_the_sandbox_goes_on(store):
    with Sandbox().open() as box:
        sh(box, "mkdir -p " + "d/" * 200)
        with pytest.raises(SandboxError, match="over 128 folders deep"):
            box.snapshot("deep")
        assert stored(store) == []
        sh(box, "rm -r d")
        box.snapshot("deep")
