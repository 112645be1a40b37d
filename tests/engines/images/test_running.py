"""An image as the root of a sandbox with no engine."""

import json
import os
import subprocess

from oci import busybox, file, folder, symlink


def test_the_image_is_the_whole_root_and_is_read_only(owner, layout):
    image = layout.add("t", busybox(), [file("hello", "from the image\n")])
    result = owner.result("--image", image, "--", "sh", "-c", "cat /hello; ls /usr; echo >/hello")
    assert (result["backend"], result["stdout"]) == ("native", "from the image\n")
    assert "/usr: No such file" in result["stderr"] and "Read-only" in result["stderr"]
    assert str(owner.store) not in owner.output(image, "cat /proc/self/mountinfo")


def test_its_variables_apply_beneath_the_users(user, layout):
    tool = [file("opt/tools/greet", "#!/bin/sh\necho $A $B $HOME\n", 0o755)]
    image = layout.add("t", busybox(), tool, env=["A=1", "B=2", "HOME=/x", "PATH=/opt/tools:/bin"])
    assert user.output(image, "greet", "--env", "B=mine") == "1 mine /work\n"


def test_the_working_directory_starts_from_the_image(owner, layout):
    image = layout.add("t", busybox(), [folder("testbed"), file("testbed/a", "old\n")])
    script = "cat a; echo new > a; cat a"
    for _ in range(2):
        assert owner.output(image, script, "--workdir", "/testbed") == "old\nnew\n"


def test_a_layout_is_loaded_again_when_it_changes_and_outlasts_its_folder(user, layout):
    for version in "12":
        image = layout.add("t", busybox(), [file("v", version)])
        assert user.output(image, "cat /v") == version
    layout.path.rename(user.home / "gone")
    assert user.output(image, "cat /v") == "2"


def test_links_in_an_image_lead_none_of_our_mounts_or_files_to_the_host(owner, layout):
    decoy = owner.home / "decoy"
    decoy.mkdir()
    os.chown(decoy, owner.uid, -1)
    places = ["proc", "dev", "tmp", "work", "sys", ".sandbox"]
    image = layout.add("t", busybox(), [symlink(name, decoy) for name in places])
    script = "touch /tmp/a /work/b; test -c /dev/null && test -d /proc/1 && echo whole"
    assert owner.output(image, script) == "whole\n"
    broken = layout.add("broken", busybox(), [symlink("etc", decoy)])
    assert "/etc/passwd" in owner.result("--image", broken, "--", "true")["error"]
    assert list(decoy.iterdir()) == []


def test_an_image_in_use_is_not_pruned(user, layout):
    image = layout.add("t", busybox(), [file("late", "still here\n")])
    line = ["run", "--quiet", "-i", "--timeout", 120, "--image", image]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with user.popen(*line, "--", "sh", "-c", "echo up; read x; cat /late", **pipes) as run:
        assert run.stdout.readline() == b"up\n"
        assert user("image", "remove", image).returncode == 0
        assert (user.names(), len(user.layers())) == ([], 2)
        assert run.communicate(b"\n")[0] == b"still here\n"
    user("image", "prune")
    assert user.layers() == []


def test_a_batch_loads_it_once_and_runs_every_job_on_it(user, layout):
    image = layout.add("t", busybox(), [file("v", "1")])
    jobs = '{"argv": ["sh", "-c", "cat /v; ls; touch left"]}\n' * 8
    done = user("batch", "-", "--jobs", 4, "--image", image, input=jobs)
    assert [json.loads(line)["stdout"] for line in done.stdout.splitlines()] == ["1"] * 8
    assert len(user.layers()) == 2


def test_a_back_end_with_no_root_refuses_it(user, layout):
    done = user("run", "--backend", "landlock", "--image", layout.add("t", busybox()), "--", "true")
    assert "cannot honour --image" in done.stderr
