"""What a program leaves in a writable mount does not steer the host, in this run or the next."""

import json
import os

import pytest

from agent_sandbox import Sandbox, SandboxError

PROJECT = ["--mount", ".:/work:rw"]
PLANTED = "which a program could have made in /work"


@pytest.fixture
def project(tmp_path):
    """A working directory, beside a folder that no program is given."""
    (tmp_path / "private").mkdir()
    (tmp_path / "private/note").write_text("decoy")
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def untouched(project):
    private = project.parent / "private"
    return {path.name: path.read_text() for path in private.iterdir()} == {"note": "decoy"}


def test_a_link_cannot_redirect_the_files_that_come_back(cli, project):
    plant = ["--file-out", "note", "--", "sh", "-c", "ln -s ../private sandbox-out; echo x > note"]
    done = cli("run", *PROJECT, *plant, cwd=project)
    assert (done.returncode, PLANTED in done.stderr, untouched(project)) == (125, True, True)
    # With no writable mount the link is the operator's own.
    assert cli("run", *plant, cwd=project).returncode == 0
    assert not untouched(project)


@pytest.mark.parametrize(
    "flags",
    [
        ["--mount", "data:/data", "--", "cat", "/data/note"],
        ["--file-in", "data/note", "--", "cat", "note"],
        ["--file", "data/note"],
    ],
)
def test_a_link_cannot_bring_in_another_folder(cli, project, flags):
    (project / "data").symlink_to("../private")
    assert PLANTED in cli.result(*PROJECT, *flags, cwd=project)["error"]
    control = cli.result(*flags, cwd=project)
    assert "decoy" in control["stdout"] + control["stderr"]


def test_the_way_to_a_link_may_start_outside_the_mount(cli, project):
    (project / "data").symlink_to("../private")
    (project.parent / "way").symlink_to("private/../project/./data")
    flags = ["--mount", "../way:/data", "--", "true"]
    assert PLANTED in cli.result(*PROJECT, *flags, cwd=project)["error"]


def test_one_job_cannot_swap_the_next_ones_mount(cli, project):
    (project / "data").mkdir()
    swap = "import os; os.rmdir('data'); os.symlink('../private', 'data')"
    jobs = "".join(json.dumps({"code": code}) + "\n" for code in (swap, "open('/data/note')"))
    flags = [*PROJECT, "--mount", "data:/data", "--jobs", 1]
    done = cli("batch", "-", *flags, input=jobs, cwd=project)
    first, second = map(json.loads, done.stdout.splitlines())
    assert first["status"] == "ok" and PLANTED in second["error"]


def test_an_open_sandbox_cannot_redirect_a_download(project):
    with Sandbox().open(mounts=[f"{project}:/work:rw"]) as box:
        assert box.exec("ln -s ../private out; echo x > note").ok
        with pytest.raises(SandboxError, match=PLANTED):
            box.download("note", str(project / "out"))
    assert untouched(project)


SWAP = """
import ctypes, os
os.mkdir('out'); os.symlink('../private', 'spare')
while True:
    ctypes.CDLL(None).renameat2(-100, b'out', -100, b'spare', 2)  # RENAME_EXCHANGE
"""


def test_a_link_that_comes_and_goes_redirects_no_copy(project):
    with Sandbox().open(mounts=[f"{project}:/work:rw"]) as box:
        box.write("note", "mine")
        box.exec(["python", "-c", SWAP], background=True, timeout=120)
        assert box.exec("until [ -e spare ] || [ -L spare ]; do sleep 0.01; done").ok
        refusals = 0
        for _ in range(1000):
            try:
                box.download("note", str(project / "out"))
                box.upload(str(project / "out/note"), "copy")
                assert (project / "copy").read_text() == "mine"
            except (SandboxError, OSError):
                refusals += 1
    assert refusals > 0 and untouched(project)


def test_a_token_that_a_program_could_rewrite_is_refused(cli, project):
    (project / "token").write_text("secret")
    done = cli("serve", *PROJECT, "--listen", "127.0.0.1:0", "--token-file", "token", cwd=project)
    assert "could rewrite --token-file" in done.stderr


def test_jobs_are_not_read_through_a_link(cli, project):
    (project / "jobs").symlink_to("../private/note")
    assert PLANTED in cli("batch", "jobs", *PROJECT, cwd=project).stderr


@pytest.mark.parametrize("profile", ["project/own.ini", "outer.ini"])
def test_a_profile_that_the_program_could_rewrite_is_refused(cli, project, profile):
    (project / "own.ini").write_text("pids = 9\n")
    (project.parent / "outer.ini").write_text("extends = project/own.ini\n")
    flags = ["--profile", project.parent / profile, "--", "true"]
    assert "could rewrite the profile" in cli.result(*PROJECT, *flags, cwd=project)["error"]
    assert cli.result("--mount", ".:/work", *flags, cwd=project)["status"] == "ok"


@pytest.mark.parametrize("name", ["new", "link"])
def test_results_and_logs_stay_out_of_the_programs_reach(cli, project, name):
    (project / "link").symlink_to("../private/note")
    batch = cli("batch", "-", *PROJECT, "--out", name, "--force", cwd=project)
    logged = cli("run", *PROJECT, "--audit-log", name, "--", "true", cwd=project)
    assert (batch.returncode, logged.returncode) == (2, 125)
    assert untouched(project) and not (project / "new").exists()


def test_a_report_is_not_written_through_a_dangling_link(cli, project):
    (project / "report").symlink_to("../private/report")
    done = cli("latency", "--profiles", "hardened", "--rounds", 1, "--out", "report", cwd=project)
    assert "already exists" in done.stderr and untouched(project)


@pytest.mark.parametrize("entry", ["", "."])
def test_an_engine_is_not_taken_from_the_working_directory(cli, project, entry):
    (project / "docker").write_text("#!/bin/sh\n: > ran\nexit 1\n")
    (project / "docker").chmod(0o755)

    def runs_it(search_path):
        env = os.environ | {"PATH": search_path}
        cli("run", "--backend", "docker", "--", "true", cwd=project, env=env)
        return (project / "ran").exists()

    assert not runs_it(f"{entry}:/no/such/folder")
    assert runs_it(str(project))


def test_the_chaos_control_imports_nothing_from_the_working_directory(cli, project):
    (project / "socket.py").write_text("raise SystemExit('planted')\n")
    flags = ["--profiles", "hardened", "--reps", 1, "--attacks", "tcp_egress"]
    assert "0 of 1 applicable" in cli("chaos", *flags, cwd=project).stdout
