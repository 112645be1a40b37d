"""File calls in an open sandbox do what its own cat and cp would, and lose nothing on failure.

Root also runs the whole file again as an ordinary user.
"""

import errno
import os
import shutil
import subprocess
import sys
import threading

import pytest

from agent_sandbox import Sandbox, SandboxError, SandboxWarning
from helpers import LIBRARY, ROOT, UNPRIVILEGED_ID, needs_root

OLD = 1_000_000_000


def sh(box, script):
    result = box.exec(script)
    assert result.ok, result.stderr
    return result.stdout


def fails_with(code, call, *args):
    with pytest.raises(OSError) as raised:
        call(*args)
    assert raised.value.errno == code, raised.value
    return str(raised.value)


@pytest.fixture
def small():
    with Sandbox().open(workspace="1m") as opened:
        yield opened


def test_reads_go_where_cat_goes(tmp_path):
    (tmp_path / "a.txt").write_text("pear")
    (tmp_path / "big").write_bytes(bytes(3 << 20))
    with Sandbox().open(mounts=[f"{tmp_path}:/data"], workspace="1m", tmp="1m") as box:
        sh(box, "mkdir -p a/b; echo 1 > a/f; ln -s a/b deep; ln -s /data/a.txt far; ln -s far near")
        paths = ["deep/../f", "a/../a/f", "near", "../data/a.txt", "/../etc/passwd"]
        for path in [*paths, "/proc/filesystems"]:
            assert box.read_text(path) == sh(box, f"cat {path}") != ""
        assert len(box.read("/data/big")) == 3 << 20
        assert box.list("deep/..") == ["b", "f"]
        assert "bin" in box.list("/usr")
        sh(box, "ln -s loop loop; touch secret; chmod 0 secret; truncate -s 8M holes")
        fails_with(errno.ELOOP, box.read, "loop")
        fails_with(errno.EACCES, box.read, "secret")
        fails_with(errno.ENOTDIR, box.read, "a/f/../f")
        fails_with(errno.EFBIG, box.read, "holes")
        fails_with(errno.EROFS, box.write, "/data/a.txt", "plum")
        fails_with(errno.EROFS, box.remove, "/data/a.txt")


def test_nothing_of_the_supervisors_is_reached(box):
    for target in ["/proc/1/environ", "/proc/self/maps", "/proc/1/fd/0", "/dev/stdin", "/proc/1"]:
        sh(box, f"ln -sfn {target} link")
        for call in (box.read, box.list, lambda path: box.write(path, "x")):
            fails_with(errno.EACCES, call, "link")
    fails_with(errno.EACCES, box.remove, "/proc/1/cwd/link")


def test_a_fifo_or_a_device_holds_nothing_up(box):
    sh(box, "mkfifo pipe; ln -s pipe link")
    for path in ("link", "/dev/zero"):
        assert "not a regular file" in fails_with(errno.ENODEV, box.read, path)
        fails_with(errno.ENODEV, box.write, path, "x")


def test_a_write_changes_a_links_target_and_keeps_the_mode(box):
    sh(box, "echo old > tool; chmod 750 tool; ln -s tool link; ln -s made dangling; ln tool hard")
    box.write("link", "new")
    box.write("dangling", "made")
    assert sh(box, "readlink link; cat tool hard made; stat -c ' %a' tool made") == (
        "tool\nnewnewmade 750\n 644\n"
    )
    box.write("made", "again", mode=0o400)
    box.write("made", "replaced")
    box.remove("link")
    assert sh(box, "cat made tool; stat -c ' %a' made") == "replacednew 400\n"


def test_a_file_in_a_closed_folder_or_mounted_alone_can_be_written(tmp_path):
    (tmp_path / "one").write_text("a long old text")
    with Sandbox().open(mounts=[f"{tmp_path}/one:/work/main.py:rw"]) as box:
        sh(box, "mkdir d; echo old > d/f; chmod 555 d")
        box.write("d/f", "new")
        box.write("main.py", "new")
        assert sh(box, "cat d/f") == (tmp_path / "one").read_text() == "new"


@pytest.mark.parametrize("prepare", ["true", "ln notes hard"])
def test_a_write_that_does_not_fit_leaves_the_old_file(small, tmp_path, prepare):
    small.write("notes", "old")
    before = sh(small, f"{prepare}; head -c 600k /dev/zero > filler; ls -A")
    (tmp_path / "notes").write_bytes(bytes(700 << 10))
    fails_with(errno.ENOSPC, small.write, "notes", bytes(700 << 10))
    fails_with(errno.ENOSPC, small.upload, tmp_path / "notes")
    assert (small.read("notes"), sh(small, "ls -A")) == (b"old", before)


def test_an_upload_from_a_pipe_that_does_not_fit_leaves_the_old_file(small):
    small.write("notes", "old")
    with subprocess.Popen(["head", "-c", "2M", "/dev/zero"], stdout=subprocess.PIPE) as source:
        fails_with(errno.ENOSPC, small.upload, f"/dev/fd/{source.stdout.fileno()}", "notes")
    assert (small.read("notes"), small.list()) == (b"old", ["notes"])


def test_a_file_is_replaced_with_no_room_for_both(small):
    small.write("data", b"a" * (700 << 10))
    small.write("data", b"b" * (800 << 10))
    assert small.read("data") == b"b" * (800 << 10)


def test_an_upload_goes_on_and_names_each_file_that_did_not_arrive(small, tmp_path):
    for name in ("huge1", "huge2", "huge3"):
        (tmp_path / name).write_bytes(bytes(2 << 20))
    (tmp_path / "fits").write_text("x")
    message = fails_with(errno.ENOSPC, small.upload, tmp_path, "in")
    assert all(f"in/huge{n}" in message for n in (1, 2, 3))
    assert small.list("in") == ["fits"]


def test_losses_that_no_message_could_hold_are_warnings(box, tmp_path):
    names = [f"{n:060}" for n in range(20)]
    for name in names:
        box.write(f"out/{name}", "x")
        (tmp_path / "out" / name).mkdir(parents=True)
    with pytest.warns(SandboxWarning) as seen, pytest.raises(OSError, match="19 more"):
        box.download("out", tmp_path)
    assert all(any(name in str(warning.message) for warning in seen) for name in names)
    assert sorted(os.listdir(tmp_path / "out")) == names


def test_a_folder_makes_the_round_trip_with_its_times(box, tmp_path):
    (tmp_path / "p/empty/deeper").mkdir(parents=True)
    (tmp_path / "p/file").write_text("x")
    names = ["p/file", "p/empty/deeper", "p/empty", "p"]
    times = [OLD * 10**9 + 123, -1_500_000_000, (OLD + 2) * 10**9, (OLD + 3) * 10**9]
    for name, time in zip(names, times):
        os.utime(tmp_path / name, ns=(0, time))
    box.upload(tmp_path / "p")
    box.download("p", tmp_path / "back")
    assert [(tmp_path / "back" / name).stat().st_mtime_ns for name in names] == times


def test_a_download_warns_of_each_thing_that_it_leaves_out(box, tmp_path):
    sh(box, "mkdir -p o/shut; cd o; touch f; ln -s /etc link; mkfifo pipe; chmod 0 shut")
    with pytest.warns(SandboxWarning) as seen:
        box.download("o", tmp_path)
    assert [str(w.message).split("'")[1] for w in seen] == ["o/link", "o/pipe", "o/shut"]
    assert os.listdir(tmp_path / "o") == ["f"]
    with pytest.raises((OSError, SandboxError), match="symbolic link"):
        box.download("o/link/passwd", tmp_path)


def test_a_folder_does_not_go_over_a_file(box, tmp_path):
    box.write("name", "mine")
    fails_with(errno.ENOTDIR, box.upload, tmp_path, "name")
    fails_with(errno.EEXIST, box.mkdir, "name")
    assert box.read("name") == b"mine"


def test_a_deep_tree_is_removed_but_a_mount_is_not_emptied(tmp_path):
    (tmp_path / "mine").touch()
    with Sandbox().open(mounts=[f"{tmp_path}:/data:rw"]) as box:
        sh(box, f"mkdir -p {'d/' * 300}; ln -s /data d/link; chmod 0 d/d")
        box.remove("d")
        assert box.list() == []
        for path in ("/data", ".", "/tmp"):
            with pytest.raises(OSError):
                box.remove(path)
    assert (tmp_path / "mine").exists()


def test_other_calls_are_answered_during_a_large_removal(box):
    sh(box, "mkdir big; cd big; seq 20000 | xargs touch")
    remover = threading.Thread(target=box.remove, args=["big"])
    sizes = set()
    remover.start()
    while remover.is_alive():
        # The size of a folder in a tmpfs follows the number of its names.
        sizes |= {entry.size for entry in box.list()}
    assert len(sizes) > 1 and box.list() == []


def test_with_no_root_of_its_own_a_call_stays_in_the_working_directory(tmp_path):
    (tmp_path / "decoy").write_text("mine")
    with pytest.warns(SandboxWarning), Sandbox().open(profile="subprocess") as box:
        sh(box, f"mkdir a; echo 1 > f; ln -s $PWD/f in; ln -s {tmp_path}/decoy out; ln -s .. up")
        assert box.read("a/../in") == b"1\n"
        assert sh(box, "cat out") == "mine"
        for path in ("out", "up/new", "../../new", "/etc/passwd"):
            fails_with(errno.EXDEV, box.read, path)
            fails_with(errno.EXDEV, box.write, path, "theirs")
    assert (tmp_path / "decoy").read_text() == "mine"


@needs_root
def test_all_of_it_holds_for_an_ordinary_user(user_dir):
    shutil.copytree(ROOT / "python/agent_sandbox", user_dir / "agent_sandbox")
    for path in (__file__, ROOT / "tests/helpers.py", ROOT / "tests/processes.py", LIBRARY):
        shutil.copy(path, user_dir)
    shutil.copy(ROOT / "tests/python/conftest.py", user_dir)
    env = {"HOME": str(user_dir), "AGENT_SANDBOX_LIBRARY": str(user_dir / LIBRARY.name)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={user_dir}/tmp"],
        cwd=user_dir,
        env=env | {"PATH": os.environ["PATH"]},
        user=UNPRIVILEGED_ID,
        group=UNPRIVILEGED_ID,
        extra_groups=[],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
