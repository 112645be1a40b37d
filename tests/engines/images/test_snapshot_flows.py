"""Snapshots, forks and reviews at their real size, for root and for an ordinary user."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from chaos.scores import having, score
from engines.images.test_writable_root import ROOT_INSIDE, debian, repository  # noqa: F401
from helpers import LIBRARY, PYTHON, ROOT, wait_until
from network.rig import files_of, private_network, serve  # noqa: F401
from oci import busybox, file, needs, symlink


def python(owner, code):
    """Run code as `owner`, who may not reach the checkout's package, and parse its output."""
    package = owner.home / "agent_sandbox"
    shutil.copytree(ROOT / "python/agent_sandbox", package, dirs_exist_ok=True)
    library = f"AGENT_SANDBOX_LIBRARY={shutil.copy(LIBRARY, package)}"
    code = f"import json\nfrom agent_sandbox import Sandbox\n{code}"
    return json.loads(as_owner(owner, library, PYTHON, "-c", code))


def as_owner(owner, *words):
    line = [*owner.argv[:-1], "env", *map(str, words)]
    return subprocess.check_output(line, cwd=owner.home, text=True)


FORK_OF_FOUR = """
with Sandbox().open("agent", snapshot="greeter", writable_root=True, user=0) as box:
    box.write("prepared", "")
    forks = box.fork(4)
changes = ["touch mine", "echo 'echo more' >> /usr/bin/greet", "dpkg -r greeter", "rm prepared"]
for fork, change in zip(forks, changes):
    assert fork.exec(change).exit_code == 0
print(json.dumps([fork.exec("echo $(ls) $(greet) $FROM_IMAGE").stdout for fork in forks]))
for fork in forks:
    fork.close()
"""


def test_install_save_fork_four_and_open_it_again(owner, layout, debian, repository):  # noqa: F811
    with serve(files_of(repository)) as server:
        sources = file("etc/apt/sources.list", f"deb [trusted=yes] {server.url} ./\n")
        image = layout.add("debian", debian, [sources], env=["FROM_IMAGE=yes"])
        owner.pull(image)
        flags = [*ROOT_INSIDE, "--allow-host", server.host, "--save", "greeter"]
        owner.output(image, "apt-get update && apt-get install -y greeter", *flags)
    assert owner("image", "remove", image).returncode == 0
    shutil.rmtree(layout.path)
    layers = owner.layers()

    assert python(owner, FORK_OF_FOUR) == [
        "mine prepared hello yes\n",
        "prepared hello more yes\n",
        "prepared yes\n",
        "hello yes\n",
    ]
    assert (owner.layers(), owner.leftovers()) == (layers, [])

    # All that a restart keeps is the bytes on the disk: no process, mount, cache or inode.
    as_owner(owner, "sh", "-ec", "cp -a data copy; chmod -R u+w data; rm -rf data .cache")
    as_owner(owner, "mv", "copy", "data")
    again = owner.result("--snapshot", "greeter", "--", "sh", "-c", "greet; ls; echo $FROM_IMAGE")
    assert again["stdout"] == "hello\nyes\n"


def test_a_save_that_is_killed_leaves_the_old_snapshot_whole(user):
    assert user("run", "--save", "s", "--", "touch", "old").returncode == 0
    fill = ["sh", "-c", "seq 9000 | xargs touch"]
    with user.popen(
        "run", "--quiet", "--profile", "agent", "--save", "s", "--force", "--", *fill
    ) as run:
        wait_until(lambda: list(user.store.glob("staging/*/*/fs/1")) or run.poll() == 0, "the copy")
        run.send_signal(signal.SIGKILL)
    count = user.result("--snapshot", "s", "--", "sh", "-c", "ls | wc -l")["stdout"]
    assert count in ("1\n", "9000\n")
    user("image", "prune")
    assert (len(user.layers()), user.leftovers()) == (1, [])


def test_the_attacks_on_forks_the_store_and_apply_are_blocked(owner):
    attacks = (
        "store_write fork_sibling_write apply_through_link apply_git_hook apply_setuid".split()
    )
    cells = score(owner, "--profiles", "hardened", "hardened@warm", "--attacks", *attacks)
    for target in cells.values():
        assert having(target, "blocked") == set(attacks), target
    assert not owner.store.exists()


WORK_ON_THE_PROJECT = """
with Sandbox().open("agent", mounts=["project:/repo:overlay"], workdir="/repo", timeout=300) as box:
    done = box.exec(["sh", "-ec", '''
        python3 -m pytest -q tests/project/test_layers.py -k 'not the_sources'
        git switch -qc work; echo more >> README.md; git commit -qam Committed
        git mv LICENSE COPYING; git rm -qr examples; mv docs manual; chmod +x meson.build
        ln -s README.md link; head -c 999 /dev/urandom > blob; git add blob; echo x >> ruff.toml
        git gc -q
    '''])
    assert done.exit_code == 0, done
    inside = box.exec("git status --porcelain --branch --ignored; git log --oneline -3").stdout
    open("patch", "wb").write(box.diff().encode(errors="surrogateescape"))
    print(json.dumps([inside, [change.path for change in box.apply() if change.left_out]]))
"""


def test_this_project_goes_through_an_overlay(owner):
    needs("git")
    if not (ROOT / ".git").exists():
        pytest.skip("the checkout has no history")
    for name in ("project", "patched"):
        subprocess.run(["git", "clone", "-q", "--no-local", ROOT, owner.home / name], check=True)
        subprocess.run(["chown", "-R", f"{owner.uid}:{owner.uid}", owner.home / name], check=True)
    inside, left_out = python(owner, WORK_ON_THE_PROJECT)
    assert "R  LICENSE -> COPYING" in inside and "Committed" in inside
    assert left_out == []

    look = "cd project; git status --porcelain --branch --ignored; git log --oneline -3"
    assert as_owner(owner, "sh", "-ec", look) == inside
    as_owner(owner, "git", "-C", "project", "fsck", "--no-progress", "--no-dangling")
    as_owner(owner, "git", "-C", "patched", "apply", "--whitespace=nowarn", "../patch")
    as_owner(owner, "diff", "-r", "--no-dereference", "-x", ".git", "project", "patched")
    assert os.stat(owner.home / "project/blob").st_uid == owner.uid


def test_an_images_links_cannot_choose_what_shows_as_the_boot_id(owner, layout):
    decoy = owner.home / "decoy/kernel/random/boot_id"
    decoy.parent.mkdir(parents=True)
    decoy.write_text("the host's file")
    links = [symlink("proc/boot_id", decoy), symlink("proc/sys", owner.home / "decoy")]
    image = layout.add("links", [*busybox(), *links])
    code = f"""
with Sandbox().open("agent", image={str(image)!r}) as box:
    print(json.dumps(box.exec(["cat", "/proc/sys/kernel/random/boot_id"]).stdout))
"""
    shown = python(owner, code)
    assert shown == f"{uuid.UUID(shown.strip())}\n"
    assert shown != Path("/proc/sys/kernel/random/boot_id").read_text()
    assert decoy.read_text() == "the host's file"
