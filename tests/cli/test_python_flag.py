"""--python names a tree that a sandbox may have written to, so nothing in it is trusted."""

import os
import shutil
import subprocess

import pytest

from helpers import PYTHON

PREFIX = ["--code", "import sys; print(sys.prefix)"]


def make_venv(path):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", path], check=True)
    return path


def make_script(path, marker, interpreter):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f'#!/bin/sh\npwd > {marker}\nexec {interpreter} "$@"\n')
    path.chmod(0o755)


@pytest.mark.parametrize("planted", ["bin", "shims"])
def test_a_script_in_the_interpreters_place_is_not_run(cli, tmp_path, planted):
    venv, marker = make_venv(tmp_path / "env"), tmp_path / "ran"
    make_script(venv / planted / "python3", marker, PYTHON)
    if planted == "shims":
        shutil.rmtree(venv / "bin")
        (venv / "bin").symlink_to("shims")
    assert "is a script" in cli.result("--python", venv, *PREFIX)["error"]
    assert not marker.exists()


def test_a_version_managers_shim_is_asked_from_the_root_folder(cli, tmp_path):
    venv, marker = make_venv(tmp_path / "env"), tmp_path / "ran"
    make_script(tmp_path / "shims/python3", marker, venv / "bin/python3")
    result = cli.result("--python", tmp_path / "shims/python3", *PREFIX, cwd=tmp_path)
    assert (result["stdout"], marker.read_text()) == (f"{venv}\n", "/\n")


@pytest.mark.parametrize("target", ["private", "private/note"])
def test_a_link_in_the_interpreters_place_mounts_no_other_file(cli, tmp_path, target):
    venv, note = make_venv(tmp_path / "env"), tmp_path / "private/note"
    note.parent.mkdir()
    note.write_text("decoy")
    note.chmod(0o755)
    (venv / "bin/python3").unlink()
    (venv / "bin/python3").symlink_to(tmp_path / target)
    result = cli.result("--python", venv, "--", "cat", note)
    assert "does not lead to a program" in result["error"]
    assert cli.result("--mount", f"{note}:{note}", "--", "cat", note)["stdout"] == "decoy"


def test_the_way_to_it_may_climb_to_the_root(user_cli, user_dir):
    real = make_venv(user_dir / "real")
    (user_dir / "via").symlink_to("../" * len(user_dir.parts) + str(real)[1:])
    venv = make_venv(user_dir / "env")
    (venv / "bin/python3").unlink()
    (venv / "bin/python3").symlink_to(user_dir / "via/bin/python3")
    assert user_cli.result("--python", venv, *PREFIX)["stdout"] == f"{venv}\n"


def test_a_pattern_in_a_folders_name_does_not_pass_it_off_as_an_installation(cli, tmp_path):
    for folder in ("x/lib/python3", "private/lib", "private/bin", "env/bin"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "x/lib/python3/os.py").touch()
    (tmp_path / "private/lib/note").touch()
    shutil.copy("/bin/true", tmp_path / "private/bin")
    (tmp_path / "[x]").symlink_to("private")
    (tmp_path / "env/bin/python3").symlink_to(tmp_path / "[x]/bin/true")
    result = cli.result("--python", tmp_path / "env", "--", "ls", tmp_path / "[x]")
    assert result["stdout"] == "bin\n"


def test_a_fifo_in_a_venv_does_not_hold_up_the_host(cli, tmp_path):
    venv = make_venv(tmp_path / "env")
    (venv / "pyvenv.cfg").unlink()
    os.mkfifo(venv / "pyvenv.cfg")
    assert cli.result("--python", venv, "--", "true", timeout=60)["status"] == "ok"
