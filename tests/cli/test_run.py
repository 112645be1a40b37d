"""What `run` does on the caller's side, whatever the back end."""

import json
import os
import signal
import subprocess

import pytest

from helpers import BINARY, PYTHON, wait_until


def test_a_full_disk_is_not_the_programs_fault(cli):
    for flags in ([], ["--json"]):
        with open("/dev/full", "w") as full:
            done = cli("run", *flags, "--", "echo", "lost", stdout=full)
        assert done.returncode == 125
        assert "No space left" in done.stderr


def test_closed_standard_streams_do_no_harm():
    assert subprocess.run(["sh", "-c", '"$0" run -i -- cat <&- >&- 2>&-', BINARY]).returncode == 0


def test_an_out_folder_that_cannot_be_made_is_refused_before_the_run(cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli("run", "--file-out", "a", "--out-dir", tmp_path / "file/d", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")


def test_ctrl_c_under_json_still_prints_a_result(cli, tmp_path):
    flags = ["--json", "--timeout", "600", "--mount", f"{tmp_path}:/out:rw"]
    script = "touch /out/up; sleep 600"
    with cli.popen("run", *flags, "--", "sh", "-c", script, stdout=subprocess.PIPE) as running:
        wait_until((tmp_path / "up").exists, "the program to start")
        running.send_signal(signal.SIGINT)
        result = json.load(running.stdout)
    assert (result["status"], result["exit_code"]) == ("error", 130)
    assert running.returncode == -signal.SIGINT


def test_a_missing_module_gets_a_hint(cli):
    assert "--with" in cli.result("--code", "import no_such_module")["hints"][0]


def test_python_names_a_venv_with_its_packages(cli, tmp_path):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp_path / "v"], check=True)
    (next((tmp_path / "v").glob("lib/*/site-packages")) / "mine.py").write_text("x = 7")
    code = ["--code", "import mine; print(mine.x)"]
    assert cli.result(*code, "--python", "v/bin/python", cwd=tmp_path)["stdout"] == "7\n"
    assert cli.result(*code)["status"] == "exited"


@pytest.mark.parametrize("flag", ["--user=1234:5", "--user=1234"])
def test_user_sets_the_ids_inside(cli, flag):
    expected = "1234 5\n" if ":" in flag else "1234 1234\n"
    assert cli.result(flag, "--", "sh", "-c", "echo $(id -u) $(id -g)")["stdout"] == expected


def test_run_loads_no_network_library():
    environment = os.environ | {"LD_DEBUG": "files"}
    done = subprocess.run([BINARY, "run", "--", "true"], env=environment, capture_output=True)
    assert b"libc.so" in done.stderr
    assert b"libcurl" not in done.stderr
    assert b"libmicrohttpd" not in done.stderr


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("a.sh", "#!/bin/bash\r\n[[ 1 ]] && echo ok\r\n"),
        ("tool", "#!/usr/bin/env -S bash -e\n[[ 1 ]] && echo ok"),
        ("tool", "#!/opt/sh/bin/python3.9\nprint('ok')"),
        ("tool", "#!/bin/unknown\n# sh\nprint('ok')"),
        ("a.py", "#!/bin/sh\nprint('ok')"),
        ("a.rb", "print DATA.read if __FILE__ == $0\n__END__\nok\n"),
    ],
)
def test_a_script_runs_as_its_first_line_or_extension_says(cli, tmp_path, name, script):
    (tmp_path / name).write_text(script)
    assert cli.result("--file", tmp_path / name)["stdout"] == "ok\n"


def test_git_commits_and_the_local_time_zone_is_utc(cli):
    script = "git init -q . && git commit -q --allow-empty -m x && head -c 4 /etc/localtime"
    assert cli.result("--", "sh", "-c", script)["stdout"] == "TZif"


def test_the_last_line_is_a_line_of_its_own_when_the_streams_are_joined(cli):
    done = cli("run", "--", "printf", "open", stderr=subprocess.STDOUT)
    assert done.stdout.startswith("open\n[native/hardened] exit=0 ")


def test_rootfs_replaces_the_hosts_system_folders(cli, tmp_path):
    (tmp_path / "bin").mkdir()
    source = '#include <unistd.h>\nint main(void) { return access("/usr", F_OK) == 0 ? 1 : 42; }'
    build = ["cc", "-static", "-x", "c", "-", "-o", tmp_path / "bin/only"]
    subprocess.run(build, input=source, text=True, check=True)
    assert cli.result("--rootfs", tmp_path, "--", "only")["exit_code"] == 42
    assert cli.result("--file-in", tmp_path / "bin/only", "--", "./only")["exit_code"] == 1


def test_a_protection_that_cannot_be_applied_is_refused_unless_best_effort(cli):
    flags = ["--profile", "subprocess", "--memory", "64m"]
    refused = cli.result(*flags, "--", "echo", "ran")
    assert (refused["exit_code"], refused["stdout"]) == (125, "")
    assert "memory" in refused["error"]
    allowed = cli.result(*flags, "--best-effort", "--", "echo", "ran")
    assert (allowed["stdout"], allowed["enforced"]["memory"]) == ("ran\n", "none")


def test_node_collects_garbage_before_the_memory_limit(cli):
    if cli.result("--", "sh", "-c", "command -v node")["status"] != "ok":
        pytest.skip("the system folders have no node")
    churn = """
const kept = [];
for (let i = 0; i < 80000; i++) kept[i % 5000] = new Array(500).fill(i);
console.log("fitted");
"""
    flags = ["--timeout", 120, "--language", "node", "--code", churn]
    assert cli.result(*flags)["stdout"] == "fitted\n"
    # The control has the sizes that V8 picks on a large host, whatever /proc/meminfo says.
    large = "NODE_OPTIONS=--max-old-space-size=4096 --max-semi-space-size=64"
    assert cli.result("--env", large, *flags)["out_of_memory"]


def test_a_program_built_with_asan_runs_and_finds_leaks_where_it_may_trace(cli):
    leak = "#include <stdlib.h>\nint main(void) { void *volatile p = malloc(9); p = 0; }"
    flags = ["--language", "c", "--compile-flags=-fsanitize=address", "--code", leak]
    plain = cli.result(*flags)
    if plain["status"] == "compile_error":
        pytest.skip("the system's compiler has no AddressSanitizer")
    assert (plain["status"], plain["stderr"]) == ("ok", "")
    assert "9 byte(s) leaked" in cli.result("--allow-syscall", "ptrace", *flags)["stderr"]


def test_the_user_and_the_cpus_are_the_same_however_a_program_asks(cli):
    script = 'echo "$USER $LOGNAME $(whoami)"; cd /sys/devices/system/cpu; cat possible present'
    assert cli.result("--", "sh", "-c", script)["stdout"] == "sandbox sandbox sandbox\n0\n0\n"
