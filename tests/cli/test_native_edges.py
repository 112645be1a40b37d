"""Corners of the built-in engine where a protection or a user's file could be lost in silence."""

import json
import shutil
import subprocess
import tempfile

import pytest

from helpers import PYTHON

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def test_code_does_not_replace_main_py_in_a_mounted_working_directory(cli, tmp_path):
    (tmp_path / "main.py").write_text("ANSWER = 42\n")
    code = "import sys; sys.dont_write_bytecode = True; import main; print(main.ANSWER)"
    result = cli.result("--mount", f"{tmp_path}:/work:rw", "--code", code)
    assert result["stdout"] == "42\n", result
    assert [path.name for path in tmp_path.iterdir()] == ["main.py"]
    assert result["enforced"]["workspace"] == "none"


def test_code_does_not_replace_main_py_in_a_copied_folder(cli, tmp_path):
    (tmp_path / "main.py").write_text("ANSWER = 42\n")
    result = cli.result("--file-in", ".", "--code", "import main; print(main.ANSWER)", cwd=tmp_path)
    assert result["stdout"] == "42\n", result


@needs_cc
@pytest.mark.parametrize("memory, status", [("128m", "out_of_memory"), ("512m", "ok")])
def test_memory_counts_after_the_main_thread_has_exited(user_cli, memory, status):
    code = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static void *fill(void *unused) {
            volatile char *bytes = malloc(300 << 20);
            for (int i = 0; i < 300 << 20; i += 4096) bytes[i] = 1;
            sleep(1);
            exit(0);
        }
        int main(void) { pthread_t t; pthread_create(&t, 0, fill, 0); pthread_exit(0); }
    """
    result = user_cli.result("--language", "c", "--memory", memory, "--code", code)
    assert result["status"] == status, result


@needs_cc
def test_a_vfork_child_does_not_count_its_parents_memory_again(user_cli):
    code = """
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            volatile char *bytes = malloc(90 << 20);
            for (int i = 0; i < 90 << 20; i += 4096) bytes[i] = 1;
            if (vfork() == 0) { usleep(300000); _exit(0); }
            return 0;
        }
    """
    assert user_cli.result("--language", "c", "--code", code)["status"] == "ok"


def test_an_ip_socket_of_another_type_is_not_made(cli):
    code = "import socket; socket.socket(socket.AF_INET, socket.SOCK_RDM)"
    assert "Function not implemented" in cli.result("--code", code)["stderr"]
    assert "not supported" in cli.result("--allow-syscall", "socket", "--code", code)["stderr"]


def test_file_watches_are_bounded(cli):
    code = "import ctypes; print(sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range(20)))"
    assert cli.result("--code", code)["stdout"] == "16\n"
    assert cli.result("--profile", "subprocess", "--code", code)["stdout"] == "20\n"


def test_the_core_limit_stays_where_it_keeps_the_hosts_handler_away(cli):
    code = "from resource import *; a = getrlimit(RLIMIT_CORE); setrlimit(RLIMIT_CORE, (0, 0))\n"
    code += "print(a == getrlimit(RLIMIT_CORE), a[1] <= 1)"
    assert cli.result("--code", code)["stdout"] == "True True\n"


def test_the_core_limit_cannot_be_changed_by_process_id_either(cli):
    code = "import os, resource as r; r.prlimit(os.getpid(), r.RLIMIT_CORE, (0, 0))"
    assert "PermissionError" in cli.result("--code", code)["stderr"]
    assert cli.result("--profile", "subprocess", "--code", code)["status"] == "ok"


def test_a_mount_at_var_tmp_leaves_tmp_alone(cli, tmp_path):
    script = "touch /tmp/scratch /var/tmp/kept; ls /tmp"
    result = cli.result("--mount", f"{tmp_path}:/var/tmp:rw", "--", "sh", "-c", script)
    assert result["stdout"] == "scratch\n"
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("inside", ["out", "out/below"])
def test_a_link_in_one_mount_cannot_move_another(cli, tmp_path, inside):
    for name in ("repo/out/below", "results"):
        (tmp_path / name).mkdir(parents=True)
    flags = ["--mount", "repo:/repo", "--mount", f"results:/repo/{inside}:rw", "--", "true"]
    assert cli.result(*flags, cwd=tmp_path)["status"] == "ok"
    shutil.rmtree(tmp_path / "repo/out")
    (tmp_path / "repo/out").symlink_to("/tmp")
    assert "would lead it elsewhere" in cli.result(*flags, cwd=tmp_path)["error"]


def test_a_venv_under_var_tmp_is_the_one_that_runs(cli):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as venv:
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
        result = cli.result(
            "--python", f"{venv}/bin/python", "--code", "import sys; print(sys.prefix)"
        )
    assert result["stdout"] == f"{venv}\n", result


def test_a_server_may_listen_on_port_80(user_cli):
    code = "import socket; print(socket.create_server(('127.0.0.1', 80)).getsockname()[1])"
    assert user_cli.result("--code", code)["stdout"] == "80\n"


def test_a_checker_runs_on_a_read_only_working_directory(cli, tmp_path):
    checker = "import sys; sys.exit(open(sys.argv[2]).read() != open(sys.argv[1]).read() * 2)"
    cases = [{"stdin": "a", "expected_stdout": ""}]
    job = {"code": "print(input() * 2, end='')", "cases": cases, "checker": {"code": checker}}
    done = cli("batch", "-", "--mount", f"{tmp_path}:/work", input=json.dumps(job))
    assert json.loads(done.stdout)["verdict"] == "passed", done.stdout
