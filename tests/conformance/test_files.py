"""Files go in and come out whole, and only regular files beneath the working directory leave."""

import base64
import os
import stat

import pytest

from helpers import expiring_after

core = pytest.mark.core
NAMES = ["with space.txt", "co:lon.txt", "-dash", "données-世界.txt", "br[ack]et.txt"]


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@core
def test_files_go_in_and_come_out_as_text_or_base64(box, tmp_path):
    (tmp_path / "in.bin").write_bytes(b"\xff\x00\xfe")
    flags = ["--file-in", "in.bin:d/x.bin", "--file-out", "a.txt", "--file-out", "b.bin"]
    r = box.sh("echo text > a.txt; cp d/x.bin b.bin", *flags)
    assert r["files_out"] == {"a.txt": "text\n"}
    assert base64.b64decode(r["files_out_base64"]["b.bin"]) == b"\xff\x00\xfe"
    assert not (tmp_path / "sandbox-out").exists()


def test_without_json_files_land_in_sandbox_out(box, tmp_path):
    box.run("--file-out", "d/a", "--", "sh", "-c", "mkdir d; echo 1 > d/a")
    assert tree(tmp_path / "sandbox-out") == {"d/a": b"1\n"}


def test_odd_names_work_both_ways(box, tmp_path):
    flags = []
    for name in NAMES:
        (tmp_path / name).write_text(name)
        flags += ["--file-in", name, "--file-out", name]
    r = box.json(*flags, "--out-dir", "out", "--", "true")
    assert r["files_out"] == {name: name for name in NAMES}
    assert tree(tmp_path / "out") == {name: name.encode() for name in NAMES}


def test_a_folder_goes_in_with_its_modes_and_empty_folders(box, tmp_path):
    (tmp_path / "repo/bin").mkdir(parents=True)
    (tmp_path / "repo/empty").mkdir()
    (tmp_path / "repo/bin/tool").write_text("#!/bin/sh\ntest -d empty && stat -c %a bin/tool\n")
    (tmp_path / "repo/bin/tool").chmod(0o750)
    r = box.json("--file-in", "repo/", "--cwd", "repo", "--", "bin/tool")
    assert r["stdout"] == "750\n"


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("o/*.txt", {"o/a.txt"}),
        ("o", {"o/a.txt", "o/b.log", "o/d/c.txt"}),
        ("**/*.txt", {"top.txt", "o/a.txt", "o/d/c.txt"}),
    ],
)
def test_globs_and_folders_come_out(box, pattern, names):
    r = box.sh("mkdir -p o/d; touch top.txt o/a.txt o/b.log o/d/c.txt", "--file-out", pattern)
    assert set(r["files_out"]) == names


@core
def test_only_regular_files_beneath_the_working_directory_come_out(box):
    script = "echo ok > real; ln -s /etc/passwd link; ln -s real near; ln -s /etc dir; mkfifo fifo"
    refused = ["link", "near", "dir/passwd", "fifo", "absent", "../etc/passwd", "/etc/passwd"]
    r = box.sh(script, *(f"--file-out={name}" for name in ["real", *refused]))
    assert r["files_out"] == {"real": "ok\n"}
    assert set(r["files_missing"]) == set(refused)
    assert all(r["files_missing"].values())
    assert r["status"] == "ok"


def test_a_glob_does_not_walk_through_a_symlink(box):
    r = box.sh("mkdir o; touch o/real; ln -s /etc o/etc", "--file-out", "o/**")
    assert set(r["files_out"]) == {"o/real"}


def test_a_symlink_in_the_out_folder_is_not_written_through(box, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "keep").mkdir()
    (tmp_path / "keep/a").write_text("mine")
    (tmp_path / "out/a").symlink_to(tmp_path / "keep/a")
    (tmp_path / "out/d").symlink_to(tmp_path / "keep")
    flags = ["--file-out", "a", "--file-out", "d/a", "--out-dir", "out"]
    done = box.run(*flags, "--", "sh", "-c", "mkdir d; echo theirs | tee a d/a")
    assert tree(tmp_path / "keep") == {"a": b"mine"}
    assert (tmp_path / "out/a").read_text() == "theirs\n"
    assert done.returncode == 125
    assert b"'d/a' through a symbolic link" in done.stderr


def test_a_symlink_in_a_folder_going_in_does_not_carry_its_target(box, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/real").write_text("public")
    (tmp_path / "repo/link").symlink_to("../secret")
    os.mkfifo(tmp_path / "repo/fifo")
    assert box.sh("cat repo/real repo/link", "--file-in", "repo")["stdout"] == "public"


def test_files_come_out_after_a_timeout(box):
    script = "echo partial > a; echo written; sleep 600"
    r, _ = expiring_after(
        lambda r: "written" in r["stdout"],
        lambda seconds: box.sh(script, "--timeout", box.seconds(seconds), "--file-out", "a"),
        seconds=0.4,
    )
    assert (r["status"], r["files_out"]) == ("timed_out", {"a": "partial\n"})


def test_a_file_that_comes_out_has_no_setuid_bit(box, tmp_path):
    box.sh("touch a; chmod 755 a; chmod 6755 a", "--file-out", "a", "--out-dir", "out")
    assert not (tmp_path / "out/a").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_each_run_starts_with_an_empty_working_directory(box):
    assert box.json("--", "touch", "left")["status"] == "ok"
    assert "left" not in box.json("--", "ls")["stdout"]


@pytest.mark.needs("mounts")
def test_a_mount_is_read_only_unless_it_says_rw(box, tmp_path):
    data = tmp_path / "data"
    data.mkdir(mode=0o755 if box.backend in ("docker", "podman", "gvisor") else 0o700)
    (data / "a").write_text("hello")
    r = box.sh("cat /data/a; touch /data/b", "--mount", "data:/data")
    assert (r["stdout"], r["status"]) == ("hello", "exited")
    assert not (data / "b").exists()


@pytest.mark.needs("mounts", "rw_mounts")
def test_what_is_written_to_a_mount_is_the_callers_and_never_setuid(box, tmp_path):
    (tmp_path / "data").mkdir()
    box.sh("echo 1 > /out/a; chmod 6755 /out/a", "--mount", "data:/out:rw")
    made = (tmp_path / "data/a").stat()
    assert made.st_uid == box.cli.uid
    assert not made.st_mode & (stat.S_ISUID | stat.S_ISGID)


@core
def test_a_folder_keeps_its_times_and_empty_folders_both_ways(box, tmp_path):
    (tmp_path / "p/empty").mkdir(parents=True)
    (tmp_path / "p/old").write_text("x")
    names = ["p/old", "p/empty", "p"]
    for name in names:
        os.utime(tmp_path / name, (1e9, 1e9))
    r = box.sh("stat -c %Y p/old", "--file-in", "p", "--file-out", "p", "--out-dir", "out")
    assert (r["stdout"], r["files_out"]) == ("1000000000\n", {"p/old": "x"})
    assert r["folders_out"] == ["p", "p/empty"]
    assert [(tmp_path / "out" / name).stat().st_mtime for name in names] == [1e9] * 3


def test_a_folder_with_no_file_in_it_comes_out(box, tmp_path):
    assert box.run("--file-out", "a", "--", "mkdir", "-p", "a/b").returncode == 0
    assert (tmp_path / "sandbox-out/a/b").is_dir()


@pytest.mark.needs("workspace")
def test_a_file_that_two_patterns_match_counts_once(box):
    script = "head -c 300k /dev/zero > a; head -c 600k /dev/zero > b"
    r = box.sh(script, "--workspace", "1m", "--tmp", "1m", "--file-out", "a", "--file-out", "*")
    assert (set(r["files_out"]), r["files_missing"]) == ({"a", "b"}, {})


SIBLINGS = {
    "python": (
        "import os, sys, helper\n"
        "print(helper.WORD, os.path.dirname(__file__), *sys.argv[1:], *sorted(os.listdir()))",
        "helper.py",
        "WORD = 'found'",
    ),
    "sh": ('. "$(dirname "$0")/helper.sh"; echo $WORD $PWD $(ls -A)', "helper.sh", "WORD=found"),
    "node": (
        "console.log(require('./main.js'), process.cwd(), ...require('fs').readdirSync('.'))",
        "main.js",
        "module.exports = 'found'",
    ),
    "c": (
        '#include <stdlib.h>\n#include "word.h"\n'
        'int main(void) { return system("echo " WORD " $PWD $(ls -A)"); }',
        "word.h",
        '#define WORD "found"',
    ),
}


@core
@pytest.mark.needs("mounts")
@pytest.mark.parametrize("access", ["ro", "rw"])
@pytest.mark.parametrize("language", SIBLINGS)
def test_code_leaves_nothing_in_a_mounted_working_directory(box, tmp_path, language, access):
    if language in ("node", "c"):
        box.require("cc" if language == "c" else language)
    code, name, text = SIBLINGS[language]
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / name).write_text(text)
    os.utime(tmp_path / "project", (1e9, 1e9))
    flags = ["--mount", f"project:/work:{access}", "--env", "PYTHONDONTWRITEBYTECODE=1"]
    r = box.json(*flags, "--language", language, "--code", code)
    assert (r["stdout"], r["stderr"]) == (f"found /work {name}\n", "")
    assert (tmp_path / "project").stat().st_mtime == 1e9


PYTHON_AS_EVER = """\
import inspect, multiprocessing
class Shown: pass
def square(x): return x * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [3]), inspect.getsource(Shown), end="")
    raise KeyError("mine")
"""


@pytest.mark.needs("mounts")
def test_python_in_a_mounted_working_directory_is_still_a_script(box, tmp_path):
    (tmp_path / "project").mkdir()
    r = box.python(PYTHON_AS_EVER, "--mount", "project:/work")
    assert (r["stdout"], r["exit_code"]) == ("[9] class Shown: pass\n", 1)
    assert r["stderr"].count("  File ") == 1 and 'raise KeyError("mine")' in r["stderr"]


@pytest.mark.needs("mounts", "rw_mounts")
def test_code_does_not_replace_a_file_mounted_under_its_name(box, tmp_path):
    (tmp_path / "mine.py").write_text("WORD = 'mine'")
    r = box.python("import main; print(main.WORD)", "--mount", "mine.py:/work/main.py:rw")
    assert (r["stdout"], (tmp_path / "mine.py").read_text()) == ("mine\n", "WORD = 'mine'")
