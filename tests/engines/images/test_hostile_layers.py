"""A layer writes nothing outside the store, and one past a limit is refused."""

import gzip
import io
import os
import stat
import tarfile

import pytest

from oci import entry, file, folder, hard_link, needs, symlink, tar


@pytest.fixture
def decoy(user_dir, owner):
    """A folder outside the store that the caller can write to, with one file."""
    path = user_dir / "decoy"
    path.mkdir()
    (path / "kept").write_text("mine")
    for item in path, path / "kept":
        os.chown(item, owner.uid, -1)
    return path


def state(decoy):
    def facts(path):
        info = path.lstat()
        return info.st_mode, info.st_nlink, info.st_mtime_ns, path.is_file() and path.read_text()

    return {path.name: facts(path) for path in [decoy, *decoy.iterdir()]}


UP = "../" * 12
ESCAPES = {
    "dots": lambda d: [[file(f"{UP}{d}/kept", "theirs")]],
    "absolute name": lambda d: [[file(f"{d}/kept", "theirs")]],
    "absolute link": lambda d: [[symlink("out", d), file("out/kept", "theirs")]],
    "relative link": lambda d: [[symlink("out", f"{UP}{d}"), file("out/new", "theirs")]],
    "link in a lower layer": lambda d: [[symlink("out", d)], [file("out/kept", "theirs")]],
    "chain of links": lambda d: [[symlink("b", d), symlink("a", "b"), file("a/new", "theirs")]],
    "file over a link": lambda d: [[symlink("x", d / "kept"), file("x", "theirs")]],
    "hard link": lambda d: [[hard_link("x", d / "kept")]],
    "hard link through a link": lambda d: [[symlink("out", d), hard_link("x", "out/kept")]],
    "mode through a link": lambda d: [[symlink("out", d), folder("out", 0o777)]],
    "link in place of a folder": lambda d: [[folder("a"), symlink("a", d), folder("a/new")]],
}


@pytest.mark.parametrize("name", ESCAPES)
def test_a_layer_changes_nothing_outside_the_store(owner, layout, decoy, name):
    layers = ESCAPES[name](decoy)
    before = state(decoy)
    done = owner("image", "pull", layout.add("t", *layers))
    assert done.returncode == 0 or "cannot unpack layer" in done.stderr
    assert state(decoy) == before

    # The control: an unpacker that trusts the archive does change the decoy.
    (layout.path / "naive").mkdir()
    for layer in layers:
        with tarfile.open(fileobj=io.BytesIO(tar(layer))) as archive:
            for member in archive:
                target = layout.path / "naive" / member.name
                if member.issym() and target.is_dir():
                    target.rmdir()
                archive.extraction_filter = lambda member, _: member
                archive.extract(member, layout.path / "naive")
    assert state(decoy) != before


@pytest.mark.parametrize("marker", [".wh.kept", ".wh..wh..opq"])
def test_a_whiteout_behind_a_link_removes_only_the_images_own_file(owner, layout, decoy, marker):
    inner = str(decoy).lstrip("/")
    lower = [file(f"{inner}/kept", "the image's"), symlink("out", decoy)]
    before = state(decoy)
    owner.pull(layout.add("t", lower, [file(f"out/{marker}")]))
    assert state(decoy) == before
    kinds = sorted(stat.S_IFMT((x / "fs" / inner / "kept").lstat().st_mode) for x in owner.layers())
    assert kinds == [stat.S_IFCHR, stat.S_IFREG]


def test_no_device_pipe_setuid_bit_or_overlay_attribute_is_stored(owner, layout):
    attributes = {"SCHILY.xattr.user.overlay.redirect": "/etc"}
    layer = [
        entry("disk", tarfile.BLKTYPE, mode=0o666, devmajor=8),
        entry("mem", tarfile.CHRTYPE, mode=0o666, devmajor=1, devminor=1),
        entry("pipe", tarfile.FIFOTYPE),
        file("su", "x", 0o6755),
        entry("moved", tarfile.DIRTYPE, mode=0o755, pax_headers=attributes),
    ]
    owner.pull(layout.add("t", layer))
    root = owner.layers()[0] / "fs"
    assert sorted(os.listdir(root)) == ["moved", "su"]
    assert stat.S_IMODE((root / "su").stat().st_mode) == 0o755
    assert os.listxattr(root / "moved") == []


def test_closed_folders_can_be_built_on_and_removed(owner, layout):
    lower = [folder("a", 0), folder("a/b", 0), file("a/b/c", "x", 0), folder("ro", 0o555)]
    image = layout.add("t", lower, [hard_link("ro/d", "a/b/c")])
    owner.pull(image)
    assert owner.stored("ro/d") == ["x"]
    assert owner("image", "remove", image).returncode == 0
    assert owner.layers() == owner.leftovers() == []


def terabyte():
    header = tarfile.TarInfo("big")
    header.size = 1 << 40
    return header.tobuf(tarfile.PAX_FORMAT) + bytes(4096)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (terabyte(), "more than 32 GiB"),
        (b"\x1f\x8b" + b"not gzip" * 100, "no tar archive"),
        (tar([file("a", "x" * 100_000)])[:20_000], "damaged"),
        (gzip.compress(tar([file("a", os.urandom(900_000))]))[:600_000], "damaged"),
        ([file("../x")], "leads outside the image"),
        ([file("a/.wh...")], "names no file"),
        ([symlink("a", "a"), file("a/b")], "Too many levels"),
        ([file("a"), file("a/b")], "Not a directory"),
        ([folder("a"), hard_link("b", "a")], "Is a directory"),
        ([symlink(".", "/etc")], "Is a directory"),
        ([file("x" * 300)], "too long"),
        ([file("../\x1b]0;title\x07")], r"\x1b]0;title\x07"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_layer_is_refused_with_its_cause(user, layout, layer, message):
    assert message in user.refusal(layout.add("t", layer))
    assert user.layers() == user.names() == []


def test_a_sparse_file_counts_at_its_full_size(user, layout, tmp_path):
    needs("tar")
    with open(tmp_path / "holes", "wb") as holes:
        holes.truncate(1 << 40)
    assert os.system(f"tar -C {tmp_path} -Scf {tmp_path}/layer holes") == 0
    assert "more than 32 GiB" in user.refusal(layout.add("t", (tmp_path / "layer").read_bytes()))


def test_too_many_entries_are_refused(user, layout):
    thousand = gzip.compress(tarfile.TarInfo(".wh.a").tobuf() * 1000)
    assert "more than 1000000 entries" in user.refusal(layout.add("t", thousand * 1001))


def test_too_many_layers_are_refused_before_any_is_unpacked(user, layout):
    assert "128 layers" in user.refusal(layout.add("t", *[[file("a")]] * 128))
    assert user.layers() == []
