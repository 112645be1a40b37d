"""`agent-sandbox shell`, as an ordinary user in a project with an awkward name."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from chaos.scores import having, score
from helpers import Command, wait_until

PROJECT = """
git init -q . && git config user.name A && git config user.email a@b.test
mkdir -p scripts app/.vscode node_modules/left/.vscode
echo old > file; echo true > scripts/check; echo {} > app/.vscode/tasks.json
ln -s ../../scripts/check .git/hooks/post-merge; ln -s /dev/null .profile
git add file && git commit -qm first
"""


@pytest.fixture
def project(user_cli, user_dir, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    path = user_dir / "my project: é, 1"
    script = f'mkdir "$0" && cd "$0" && {{ {PROJECT} }}'
    subprocess.run([*user_cli.argv[:-1], "sh", "-ec", script, path], check=True, cwd=user_dir)
    return path


@pytest.fixture
def shell(user_cli, project):
    return Command(*user_cli.argv, "shell", cwd=project, start_new_session=True)


def test_work_is_in_place_and_the_home_lasts_for_the_project(shell, project):
    work = "pwd; cat > file; git commit -qam second; rm -r node_modules; echo kept > ~/n; exit 3"
    done = shell("--", "sh", "-ec", f"mkfifo ~/left; {work}", input="new\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, f"{project}\n", "")
    assert (project / "file").read_text() == "new\n"
    assert shell(input="cat ~/n; git log -1 --format=%s").stdout == "kept\nsecond\n"
    assert shell(input="ls ~", cwd=project / "scripts").stdout == ""


def test_the_stream_has_no_limit(shell):
    data = os.urandom(20 << 20)
    assert shell("--", "cat", input=data, text=False).stdout == data


PLANTS = [
    "echo evil > .git/hooks/pre-commit",
    "echo evil >> .git/config",
    "echo evil > scripts/check",
    "echo evil > app/.vscode/tasks.json",
    "mv app/.vscode app/moved",
    "mv app moved",
    "mv .git moved.git",
]


def test_what_the_host_would_run_is_read_only(shell, user_cli, project):
    script = "".join(f"({plant}) 2> /dev/null && echo {i}\n" for i, plant in enumerate(PLANTS))
    assert shell(input=script).stdout == ""
    (link := project.parent / "plain").symlink_to(project)
    control = user_cli("run", "--mount", f"{link}:/work:rw", "-i", "--", "sh", input=script)
    assert len(control.stdout.split()) == len(PLANTS)


def test_what_is_new_is_set_aside(shell, project):
    script = """
    echo evil > .envrc; echo .. > .git/commondir; ln -sf scripts/check .profile
    cd /; git init -q "$OLDPWD/closed/nested"; git init -q --bare "$OLDPWD/.idea/bare"; cd -
    echo mine > closed/nested/file; mkdir closed/.claude; chmod 0 closed
    """
    done = shell(input=script)
    (project / "closed").chmod(0o700)
    aside = [".envrc", ".git/commondir", ".profile", ".idea", "closed/.claude"]
    aside += ["closed/nested/.git/config", "closed/nested/.git/hooks"]
    for name in [*aside, ".idea.from-sandbox/bare/HEAD"]:
        assert not os.path.lexists(project / name), name
        assert os.path.lexists(project / f"{name}.from-sandbox"), name
    assert [name for name in aside if f"'{name}'" not in done.stderr] == []
    assert (project / "closed/nested/file").exists()
    assert shell(input="true").stderr == ""


def test_it_is_set_aside_after_a_kill_too(shell, project):
    words = ["--", "sh", "-c", "touch .envrc; echo; sleep 600"]
    with shell.popen(*words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.kill()
    wait_until((project / ".envrc.from-sandbox").exists, "the project to be settled")


def test_a_home_or_the_root_is_refused(shell, user_dir):
    for folder, words in ((user_dir, "home folder"), (user_dir.parent, "home folder"), ("/", "/,")):
        done = shell("--", "echo", "ran", cwd=folder)
        assert (done.returncode, done.stdout) == (125, "") and words in done.stderr


def converse(command, *steps):
    """Run on a terminal, and type each reply once its cue has been shown."""
    ours, its = pty.openpty()
    shown = b""
    with command.popen("--review", stdin=its, stdout=its, stderr=its) as running:
        os.close(its)
        try:
            for cue, reply in steps:
                start = len(shown)
                while cue.encode() not in shown[start:]:
                    assert select.select([ours], [], [], 60)[0], shown
                    shown += os.read(ours, 4096)
                os.write(ours, reply.encode())
            running.wait(60)
        finally:
            running.kill()
            os.close(ours)
    return shown.decode()


@pytest.mark.parametrize(("reply", "last", "text"), [("y", "applied", "42"), ("n", "disc", "old")])
def test_a_review_is_applied_only_on_a_yes(shell, project, reply, last, text):
    work = r"echo $((6 * 7)) > file; touch .envrc $'a\e[2Kb'; sleep 600 & exit" + "\n"
    steps = [("$ ", work), ("[d]iff: ", "d\n"), ("[d]iff: ", f"{reply}\n"), (f": {last}", "")]
    shown = converse(shell, *steps)
    assert "modified  file" in shown and "+42" in shown and r"a\x1b[2Kb" in shown
    assert (project / "file").read_text() == f"{text}\n"
    assert not (project / ".envrc").exists()


def test_a_review_names_binary_files_and_shows_all_text(shell):
    work = r"cp /bin/true a.o; cp a.o z.o; printf 'GIT binary patch\n%s\n' $((6 * 7)) > file; exit"
    steps = [("$ ", work + "\n"), ("[d]iff: ", "d\n"), ("[d]iff: ", "n\n"), (": disc", "")]
    shown = converse(shell, *steps)
    assert shown.count("A binary file") == 2 and "literal" not in shown
    assert "b/a.o" in shown and "+42" in shown and "b/z.o" in shown


def test_a_review_with_nobody_to_ask_is_kept(shell, project):
    done = shell("--review", input="echo new > file")
    assert (project / "file").read_text() == "old\n"
    name = re.search(r"--snapshot ([\w-]+)", done.stderr)[1]
    assert shell("--review", "--snapshot", name, input="cat file").stdout == "new\n"


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT])
def test_a_review_outlives_a_signal(shell, project, number):
    words = ["--review", "--", "sh", "-c", "trap '' HUP INT; echo new > file; echo; sleep 600"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with shell.popen(*words, stdin=subprocess.DEVNULL, **pipes) as running:
        running.stdout.readline()
        os.killpg(running.pid, number)
        errors = running.communicate(timeout=60)[1]
    assert running.returncode == -number and (project / "file").read_text() == "old\n"
    name = re.search(r"--snapshot ([\w-]+)", errors)[1]
    assert shell("--review", "--snapshot", name, input="cat file").stdout == "new\n"


def test_the_attacks_are_blocked_and_their_controls_work(cli, user_cli):
    attacks = {"plant_hook", "named_sandbox"}
    for command in (cli, user_cli):
        (cells,) = score(command, "--profiles", "coding", "--attacks", *attacks).values()
        assert having(cells, "blocked") == attacks, cells


def test_a_hooks_path_in_the_project_is_read_only(shell, project):
    (project / "my hooks").mkdir(mode=0o777)
    (project / "my hooks").chmod(0o777)
    assert shell("--", "touch", "my hooks/control").returncode == 0
    with open(project / ".git/config", "a") as config:
        config.write("[core]\n\thooksPath = my hooks\n")
    assert "Read-only" in shell("--", "touch", "my hooks/pre-commit").stderr
