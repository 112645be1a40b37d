"""What a compiler can reach: the cache, which no job can change, and the user's folders."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

# The compiler's $1 is the cache, and what it prints is the program.
READ = 'echo "cat <<\'END\'"; cat "$1/made"; echo END'
POISON = 'chmod -R u+w "$1"; echo bad >>"$1/made"; mv "$1/made" "$1/gone"; touch "$1/new"; echo :'


@pytest.fixture(params=["ordinary user", "caller"])
def run(request, cli, user_cli, user_dir, shc, monkeypatch):
    """A function that gives what a job printed. The cache is in `user_dir` for either user."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(user_dir / ".cache"))
    command = cli if request.param == "caller" else user_cli
    user_dir.chmod(0o755)

    def printed(code, *flags):
        result = command.result(*shc, *flags, "--code", code)
        assert result["status"] == "ok", result
        return result["stdout"]

    return printed


@pytest.fixture
def project(user_dir):
    (user_dir / "project").mkdir()
    (user_dir / "project").chmod(0o777)
    return user_dir / "project"


def entries(user_dir):
    return list(user_dir.glob(".cache/agent-sandbox/compilers/*"))


def test_a_compiler_cannot_change_the_cache(run, user_dir, project):
    before = run(READ)
    run(POISON)
    assert run(READ) == before
    (entry,) = entries(user_dir)
    assert os.listdir(entry) == ["made"]

    # Control: the same program does change a copy that is mounted writable.
    shutil.copy(entry / "made", project)
    (project / "made").chmod(0o666)
    run(f"echo 'set -- /data; {POISON}'", "--mount", f"{project}:/data:rw")
    assert (project / "gone").read_text().endswith("bad\n")


def test_nothing_of_the_first_job_goes_into_the_cache(run, project):
    (project / "planted").touch()
    flags = ["--env", "A=planted", "--mount", f"{project}:/data", "--file-in", project / "planted"]
    made = run(READ, *flags)
    assert made.startswith("filled")
    assert "planted" not in made
    assert "main" not in made
    # Control: the job's own compiler sees all three.
    assert run('echo "echo $A $(ls . /data | xargs)"', *flags).count("planted") == 3


def test_jobs_that_arrive_together_fill_it_once_and_programs_never_see_it(run):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(run, [READ] * 4))) == 1
    assert run('echo "test -e $1 || echo hidden"; test -e "$1/made"') == "hidden\n"


def test_it_is_filled_only_for_code_that_wants_it(run, user_dir):
    run("echo :")
    assert not entries(user_dir)


def test_a_job_runs_without_a_cache_that_others_could_write(run, user_dir):
    (user_dir / ".cache/agent-sandbox/compilers").mkdir(parents=True)
    (user_dir / ".cache/agent-sandbox/compilers").chmod(0o777)
    assert run('echo "echo [$1]"') == "[]\n"


def test_a_compiler_reads_a_mounted_project_and_cannot_write_there(run, project):
    (project / "main.shc").write_text("mine")
    code = 'touch by-compiler; echo "echo $(cat main.shc); touch by-program"'
    assert run(code, "--mount", f"{project}:/work:rw") == "mine\n"
    assert sorted(os.listdir(project)) == ["by-program", "main.shc"]


def test_c_finds_headers_and_sources_in_the_project_and_in_the_job(cli, project, tmp_path):
    (project / "a.h").write_text("int a(void);")
    (project / "a.c").write_text("int a(void) { return 3; }")
    (tmp_path / "b.c").write_text("int b(void) { return 4; }")
    code = '#include "a.h"\nint b(void);\nint main(void) { return a() + b(); }'
    flags = ["--mount", f"{project}:/work:rw", "--file-in", tmp_path / "b.c"]
    result = cli.result(*flags, "--compile-flags", "a.c b.c", "--language", "c", "--code", code)
    assert result["exit_code"] == 7
    assert sorted(os.listdir(project)) == ["a.c", "a.h", "b.c"]
