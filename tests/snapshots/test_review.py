"""changes, diff and apply on an :overlay mount."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_sandbox import AsyncSandbox, Sandbox, SandboxError, SandboxWarning, UsageError

EVERY_KIND = """
echo more >> text; rm gone; mv moved renamed; chmod +x script; ln -sfn elsewhere link
printf '\\0\\1\\377' >> binary; mkdir -p new/deep; printf 'caf\\351\\r\\n' > 'new/deep/a "b"'
rm -r tree; rm -r remade; mkdir remade; echo 2 > remade/second; touch same
rm -r to_file; echo file > to_file; rm to_folder; mkdir to_folder; echo in > to_folder/in
echo '* text=auto -diff' > .gitattributes
"""
FILES = "text gone moved script binary same to_folder tree/a/b remade/first to_file/in".split()


def sh(box, line):
    result = box.exec(["sh", "-ec", line], cwd="/p")
    assert result.exit_code == 0, result.stderr
    return result.stdout


def host(folder, line, **options):
    done = subprocess.run(["sh", "-ec", line], cwd=folder, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


LISTING = "find . ! -type d -printf '%p %y %m %l\\n' -type f -exec cksum {} + | LC_ALL=C sort"


@pytest.fixture
def project(tmp_path):
    for name in FILES:
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"this is {name}\n")
    (tmp_path / "project/link").symlink_to("text")
    return tmp_path / "project"


def open_on(project, **settings):
    return Sandbox().open(mounts=[f"{project}:/p:overlay"], **settings)


def kinds(box):
    return {change.path: change.kind for change in box.changes()}


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_every_kind_of_change(project, tmp_path, store, storage):
    before = host(project, LISTING)
    patched = Path(shutil.copytree(project, tmp_path / "patched", symlinks=True))
    with open_on(project, storage=storage) as box:
        assert (box.changes(), box.diff()) == ([], "")
        sh(box, EVERY_KIND)
        inside = sh(box, LISTING)
        added = [".gitattributes", "renamed", 'new/deep/a "b"', "remade/second", "to_folder/in"]
        assert kinds(box) == {
            **dict.fromkeys(added, "added"),
            **dict.fromkeys("text script link binary to_file to_folder".split(), "modified"),
            **dict.fromkeys("gone moved tree/a/b remade/first to_file/in".split(), "deleted"),
        }
        patch = box.diff()
        assert "rename from moved\n" in patch and "+more\n" in patch
        host(patched, "git apply", input=patch.encode(errors="surrogateescape"))
        assert host(patched, LISTING) == inside
        assert host(project, LISTING) == before

        box.apply()
        assert host(project, LISTING) == sh(box, LISTING) == inside
        assert not (project / "tree").exists()
        assert box.changes() == []
    assert list((store / "staging").iterdir()) == []


def test_work_goes_on_after_an_apply(project):
    with open_on(project) as box:
        sh(box, "echo 1 >> text; mkdir new; echo 1 > new/a; echo 1 > new/b")
        box.apply()
        sh(box, "echo 2 >> text; rm new/a; mv gone there; echo 2 >> there")
        box.apply()
        assert host(project, LISTING) == sh(box, LISTING)
        with box.fork()[0] as fork:
            sh(fork, "echo 3 >> text; rm -r new")
            fork.apply()
            assert host(project, LISTING) == sh(fork, LISTING)


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("echo in >> text", "echo out >> text"),
        ("echo in >> text", "cp -p text was; echo THIS IS TEXT > text; touch -r was text"),
        ("echo in >> text", "rm text"),
        ("rm text", "echo out >> text"),
        ("echo in > new", "echo out > new"),
        ("rm -r tree", "echo out > tree/a/new"),
        ("echo in >> tree/a/b", "mv tree ../outside; ln -s ../outside tree"),
    ],
)
def test_a_conflict_writes_nothing(project, inside, outside):
    with open_on(project) as box:
        sh(box, f"{inside}; echo also > also")
        host(project, outside)
        before = host(project, f"{LISTING}; cat ../outside/a/b || true")
        assert any(change.conflict for change in box.changes())
        with pytest.raises(SandboxError, match="nothing was applied"):
            box.apply()
        assert host(project, f"{LISTING}; cat ../outside/a/b || true") == before


def test_the_hosts_work_on_other_files_is_no_conflict(project):
    with open_on(project) as box:
        sh(box, "echo in >> text; mv moved renamed")
        host(project, "echo out >> gone; echo out > notes")
        assert [change.path for change in box.apply()] == ["moved", "renamed", "text"]
    assert (project / "gone").read_text().endswith("out\n")


def test_one_fork_wins_and_a_snapshot_remembers_when_it_began(project):
    with open_on(project) as box:
        sh(box, "echo base >> gone")
        first, second = box.fork(2)
    with first, second:
        sh(first, "echo first >> text")
        sh(second, "echo second >> text")
        second.snapshot("loser")
        assert [change.path for change in first.apply()] == ["gone", "text"]
    with Sandbox().open(snapshot="loser") as later, pytest.raises(SandboxError, match="'text'"):
        later.apply()


def test_no_link_is_followed_and_no_special_file_made(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").write_text("kept")
    host(project, "ln -s ../outside folder; ln -s ../outside/kept file; ln ../outside/kept hard")
    with open_on(project, fsize="1g") as box:
        sh(box, "rm folder file; mkdir folder; echo x | tee folder/kept file hard; mkfifo pipe")
        sh(box, f"ln -s {tmp_path}/outside/kept peek; chmod 6755 text; truncate -s 60M sparse")
        assert "+kept" not in box.diff()
        with pytest.warns(SandboxWarning, match="'pipe' was not applied"):
            box.apply()
    assert host(tmp_path, "ls outside; cat outside/kept") == "kept\nkept"
    assert host(project, "cat folder/kept file hard; stat -c %a text") == "x\nx\nx\n755\n"
    assert (project / "sparse").stat().st_blocks == 0
    assert not (project / "pipe").exists()


def test_what_the_host_would_run_is_left_out_unless_asked_for(project):
    host(project, "git init -q")
    planted = [
        *[".git/hooks/pre-commit", ".git/config", ".git/commondir", ".git/objects/info/alternates"],
        *["tree/.git/config", "tree/.GIT", "bare/HEAD", ".envrc", ".vscode/tasks.json"],
    ]
    with open_on(project) as box:
        for path in planted:
            sh(box, f"mkdir -p $(dirname {path}); echo planted >> {path}")
        sh(box, "echo harmless >> text")
        with pytest.warns(SandboxWarning) as told:
            changes = box.apply()
        assert {change.path for change in changes if change.left_out} == set(planted)
        assert len(told) == len(planted)
        assert host(project, "grep -rl -e planted -e harmless .") == "./text\n"
        box.apply(everything=True)
        assert len(host(project, "grep -rl planted .").split()) == len(planted)


PLANT_A_REPOSITORY = """
mkdir -p r/objects r/refs; touch r/objects/x r/refs/x; echo '# planted' >> r/config
"""


@pytest.mark.filterwarnings("ignore::agent_sandbox.SandboxWarning")
@pytest.mark.parametrize(
    ("before", "first", "second"),
    [
        ("true", "mkdir -p r/HEAD", "rmdir r/HEAD; echo 'ref: refs/heads/x' > r/HEAD"),
        ("mkdir r; echo text > r/HEAD", "true", "echo 'ref: refs/heads/x' > r/HEAD"),
        ("git init -q --bare r", "rm -r r/objects", "true"),
    ],
)
def test_no_repository_gets_the_programs_settings_in_steps(project, before, first, second):
    obeyed = "if git --git-dir=r rev-parse 2> /dev/null; then grep planted r/config || true; fi"
    host(project, before)
    with open_on(project) as box:
        sh(box, first)
        box.apply()
        sh(box, f"{second}; {PLANT_A_REPOSITORY}")
        box.apply()
        assert host(project, obeyed) == ""
        box.apply(everything=True)
        assert host(project, obeyed) == "# planted\n"


def test_a_repository_is_not_emptied(project):
    host(project, "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm Kept")
    with open_on(project) as box:
        sh(box, "rm -rf .git/*")
        with pytest.warns(SandboxWarning):
            box.apply()
    assert host(project, "git log --format=%s") == "Kept\n"


GIT = "git -c user.name=a -c user.email=a@b"
HISTORY = f"""
git init -q -b main; git add .; {GIT} commit -qm Packed; git branch packed; git gc -q
git checkout -qb side; {GIT} commit -qm Side --allow-empty; git checkout -q main
for stash in Older Newer; do echo $stash >> text; {GIT} stash -qm $stash; done
echo 2 >> text; {GIT} commit -qam Loose
"""
STATE = "git status --short; git for-each-ref; git stash list; git log --format=%s"


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git/objects/*",
        "rm -rf .git/objects; mkdir .git/objects",
        "for f in $(find .git/objects -type f); do rm -f $f; echo x > $f; done",
        "echo x | tee .git/objects/pack/multi-pack-index .git/objects/pack/pack-a.bitmap",
        "for f in .git/objects/??; do rm -rf $f; echo x > $f; done",
    ],
)
def test_no_object_of_the_hosts_is_removed_or_replaced(project, damage, everything):
    host(project, HISTORY)
    before = host(project, STATE)
    with open_on(project) as box:
        sh(box, damage)
        box.apply(everything=everything)
    assert host(project, f"git fsck --no-dangling; {STATE}") == before


def test_git_gc_on_either_side_is_ordinary_work(project):
    host(project, HISTORY)
    with open_on(project) as box:
        sh(box, f"echo 3 >> text; {GIT} commit -qam Inside")
        box.apply()
        host(project, "git repack -qad")
        box.apply()
        sh(box, "echo 4 >> text; git gc -q --prune=now")
        box.apply()
        assert host(project, f"git fsck --no-dangling; {STATE}") == sh(box, STATE)
        assert box.changes() == []
    assert host(project, "git reflog --format='%s, %gs' PRE_APPLY_HEAD") == (
        "Loose, apply: was refs/heads/main\n"
    )


@pytest.mark.filterwarnings("ignore::agent_sandbox.SandboxWarning")
@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git/refs/* .git/packed-refs .git/logs",
        "git branch -qD side; git stash clear; git reset -q --hard packed\n"
        "git reflog expire --expire=now --all; git gc -q --prune=now",
        "git rev-parse main side > .git/shallow",
    ],
)
def test_history_that_loses_its_name_outlives_the_hosts_gc(project, damage):
    host(project, HISTORY)
    commits = host(project, "git rev-list --all stash@{1}")
    with open_on(project) as box:
        sh(box, damage)
        box.apply()
        sh(box, "rm -rf .git/logs .git/PRE_APPLY_HEAD; mkdir .git/logs")
        box.apply()
    host(project, "git gc -q --prune=now")
    assert "missing" not in host(project, "git cat-file --batch-check", input=commits.encode())
    assert not (project / ".git/shallow").exists()


def test_a_repository_is_not_removed_and_a_status_is_no_change(project):
    host(project, "git init -q; git add .")
    with open_on(project) as box:
        sh(box, "touch text; git status")
        host(project, "touch gone; git status")
        assert box.changes() == []
        sh(box, "rm -rf .git")
        with pytest.warns(SandboxWarning):
            box.apply()
    assert "A  text" in host(project, "git status --short")


def test_several_mounts_and_none(project, tmp_path):
    async def flow():
        mounts = [f"{project}/tree:/a:overlay", f"{project}/remade:/b:overlay"]
        async with AsyncSandbox().open(mounts=[*mounts, f"{project}/to_file:/a/inner"]) as box:
            await box.exec("echo 1 > /a/one; echo 2 > /b/two")
            assert [(c.mount, c.path) for c in await box.changes()] == [
                ("/a", "one"),
                ("/b", "two"),
            ]
            with pytest.raises(UsageError, match="name one"):
                await box.diff()
            assert "+++ b/two" in await box.diff("/b")
            await box.apply()

    asyncio.run(flow())
    assert sorted(os.listdir(project / "tree")) == ["a", "one"]
    with Sandbox().open() as box, pytest.raises(UsageError, match="no overlay mount"):
        box.changes()
    with Sandbox().open(backend="landlock") as box, pytest.raises(UsageError, match="landlock"):
        box.fork()
