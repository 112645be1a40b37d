"""What a sandbox sees of an image is what `umoci unpack` makes of it."""

import base64
import io
import random
import subprocess
import tarfile

import pytest

from oci import busybox, file, folder, hard_link, needs, symlink

ODD = ["a b", "line\nbreak", "-rf", "caf\u00e9", "cafe\u0301", "\udcff\udcfe", "a:b,c\\", "n" * 255]

LAYERS = {
    "whiteouts": [
        [folder("d"), file("d/gone"), file("d/kept"), folder("tree"), file("tree/a"), file("f")],
        [file("d/.wh.gone"), file(".wh.tree"), file(".wh.f"), file("d/.wh.never")],
        [folder("tree"), file("tree/b", "again"), folder("new"), file("new/.wh.nothing")],
    ],
    "opaque folders": [
        [folder("o"), file("o/old"), folder("o/sub"), file("o/sub/old"), folder("p"), file("p/a")],
        [folder("o"), folder("o/sub"), file("o/sub/new"), file("o/.wh..wh..opq"), file("o/late")],
        [folder("p", 0o700), file("p/.wh..wh..opq"), folder("p/a"), file("o/old", "back")],
    ],
    "removed and made again in one layer": [
        [folder("d"), file("d/old"), file("f", "old")],
        [file(".wh.d"), folder("d"), file("d/new"), file("f", "new"), file(".wh.f")],
    ],
    "kinds that replace each other": [
        [file("a"), folder("b"), file("b/in"), symlink("c", "b"), folder("d"), file("d/in")],
        [folder("a"), file("a/in"), file("b", "flat"), folder("c"), symlink("d", "a")],
        [folder("b"), file("b/other")],
    ],
    "hard links": [
        [file("one", "1"), hard_link("two", "data/one"), file("low", "2", 0o750)],
        [hard_link("high", "data/low"), file("one", "replaced")],
    ],
    "writes through a lower link": [
        [folder("real", 0o750), symlink("near", "real"), symlink("far", "/data/real/../real")],
        [file("near/a", "1"), file("far/b", "2"), folder("sticky", 0o1777), folder("ro", 0o555)],
    ],
    "odd names": [
        [folder("d"), *[file(f"d/{name}", "x") for name in ODD], *[file(name) for name in ODD]],
        [*[file(f".wh.{name}") for name in ODD[:-1]], symlink("l", ODD[4])],
    ],
}


def shuffled_layers(seed):
    """Layers over a few names, so that entries of every kind meet."""
    dice = random.Random(seed)

    def entries(prefix, depth):
        if prefix and dice.random() < 0.2:
            yield file(f"{prefix}.wh..wh..opq")
        for name in dice.sample("abcd", 3):
            kind = dice.choice(["file", "link", "whiteout", *["folder"] * depth])
            if kind == "folder":
                yield folder(prefix + name, dice.choice([0o755, 0o700]))
                yield from entries(f"{prefix}{name}/", depth - 1)
            elif kind == "link":
                yield symlink(prefix + name, "nowhere")
            else:
                yield file(prefix + ".wh." * (kind == "whiteout") + name, str(dice.random()))

    return [list(entries("", 3)) for _ in range(6)]


LAYERS.update({f"random {seed}": shuffled_layers(seed) for seed in range(4)})


def described(archive):
    """Each entry's facts, with the names that share a file's content."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        first = {m.name: m.linkname if m.islnk() else m.name for m in members}
        return {
            m.name: (
                oct(m.mode),
                m.isdir() or m.mtime,  # umoci lets a late opaque marker touch a folder
                m.linkname if m.issym() else m.isdir() or members.extractfile(m).read(),
                sorted(name for name in first if first[name] == first[m.name]),
            )
            for m in members
        }


@pytest.mark.parametrize("name", LAYERS)
def test_the_tree_is_umocis(user, layout, tmp_path, name):
    needs("umoci")
    layers = [[folder("data"), *layer] for layer in LAYERS[name]]
    for layer in layers:
        for info, _ in layer[1:]:
            info.name = f"data/{info.name}"
    image = layout.add("t", busybox(), *layers)
    unpack = ["umoci", "unpack", "--rootless", "--image", f"{layout.path}:t", tmp_path / "bundle"]
    subprocess.run(unpack, check=True)
    theirs = subprocess.check_output(
        ["busybox", "tar", "c", "data"], cwd=tmp_path / "bundle/rootfs"
    )
    ours = base64.b64decode(user.output(image, "cd /; tar c data | base64"))
    assert described(ours) == described(theirs)
