"""Images from our own store behind a kernel of their own. The docker and microvm rigs run these."""

# ruff: noqa: F811
import os

import pytest

from engines.images.conftest import layout, owner, user  # noqa: F401
from oci import busybox, file, folder, symlink


def on(boundary, *flags):
    return ["--backend", boundary, "--timeout", 300, *flags]


def test_the_image_is_the_root_and_the_working_directory_starts_from_it(owner, layout, boundary):
    first = [file("gone"), file("testbed/src/a", "old\n", 0o600), symlink("testbed/l", "src/a")]
    second = [file(".wh.gone"), file("opt/greet", "#!/bin/sh\necho $A $HOME\n", 0o755)]
    image = layout.add("t", busybox(), first, second, env=["A=1", "PATH=/opt:/bin"])
    (owner.home / "in").mkdir(0o755)
    script = """greet; cat l; stat -c %Y src/a; echo new > src/a; cat l; touch ~/x src/y && id -un
        for path in /gone /usr; do test -e $path && echo $path; done
        touch /opt/greet 2>/dev/null && echo writable
        grep -E 'Cap(Eff|Prm|Bnd).*[1-9]' /proc/self/status; cat /proc/self/mountinfo >&2"""
    flags = ["--workdir", "/testbed", "--home", "/home/me"]
    flags += ["--mount", f"{owner.home}/in:/testbed/src/in"]
    result = owner.result("--image", image, *on(boundary, *flags), "--", "sh", "-c", script)
    assert result["stdout"] == "1 /home/me\nold\n1600000000\nnew\nsandbox\n", result
    assert "/testbed" in result["stderr"] and str(owner.home) not in result["stderr"]
    assert owner.stored("testbed/src/a") == ["old\n"]


def test_links_in_an_image_lead_nothing_to_the_host(owner, layout, boundary):
    decoy = owner.home / "decoy"
    decoy.mkdir()
    (decoy / "secret").write_text("the host's\n")
    os.chown(decoy, owner.uid, -1)
    places = ["proc", "dev", "tmp", "work", "sys", ".sandbox", ".agent-sandbox", "out"]
    if boundary == "microvm":  # the rig's Linux 6.1 cannot put a folder in a link's place
        places = ["etc/hosts", "etc/resolv.conf", "etc/passwd", "out"]
    image = layout.add("t", busybox(), [symlink(name, decoy) for name in places])
    script = """cat /out/secret /work/secret; touch /out/c /tmp/a /work/b
        test -c /dev/null && test -d /proc/1 && ls /tmp/a /work/b"""
    done = owner("run", "--image", image, *on(boundary), "--", "sh", "-c", script)
    assert done.stdout == "/tmp/a\n/work/b\n", done.stderr
    assert [path.name for path in decoy.iterdir()] == ["secret"]
    # The control: on the host, the stored link does lead there.
    assert owner.stored("out/secret") == ["the host's\n"]


def test_a_working_directory_past_the_bound_is_refused_or_needs_no_room(user, layout, boundary):
    image = layout.add("t", busybox(), [folder("work"), file("work/big", bytes(3 << 20))])
    flags = on(boundary, "--image", image, "--workspace", "1m")
    done = user("run", *flags, "--", "wc", "-c", "big")
    if boundary == "gvisor":
        assert done.returncode == 125 and "raise --workspace" in done.stderr, done.stderr
    else:
        assert done.stdout == "3145728 big\n", done.stderr


def test_a_writable_root(user, layout, boundary):
    image = layout.add("t", busybox(), [file("opt/a", "old\n")])
    flags = on(boundary, "--image", image, "--writable-root", "--user", 0)
    done = user("run", *flags, "--", "sh", "-c", "echo new >> /opt/a; cat /opt/a")
    if boundary == "gvisor":
        assert "cannot honour --writable-root" in done.stderr
    else:
        assert (done.stdout, user.stored("opt/a")) == ("old\nnew\n", ["old\n"]), done.stderr


@pytest.mark.parametrize("setting", ["--storage disk", ":overlay"])
def test_what_needs_the_hosts_disk_is_refused_by_name(cli, boundary, tmp_path, setting):
    flags = ["--mount", f"{tmp_path}:/repo:overlay"] if setting == ":overlay" else setting.split()
    done = cli("run", *on(boundary, *flags), "--", "true")
    assert done.returncode != 0 and f"cannot honour {setting}" in done.stderr


def test_it_starts_from_a_snapshot_that_native_saved(user, boundary):
    assert user("run", "--save", "s", "--", "sh", "-c", "echo saved > a").returncode == 0
    done = user("run", *on(boundary, "--snapshot", "s"), "--", "sh", "-c", "echo more >> a; cat a")
    assert done.stdout == "saved\nmore\n", done.stderr
