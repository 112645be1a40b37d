"""Loading images from files, and keeping the store whole."""

import fcntl
import json
import os
import subprocess

import pytest

from oci import ARCHITECTURE, digest_of, file, needs, symlink, tar

BASE = [file("base", "shared")]


def test_images_share_a_layer_until_the_last_is_removed(owner, layout):
    one = layout.add("one", BASE, [file("top", "1")])
    two = layout.add("two", BASE, [file("top", "2")])
    assert owner.pull(one)["digest"] == layout.tags["one"]["digest"]
    assert owner.pull(two)["size_bytes"] == len("shared2")
    assert (owner.names(), owner.stored("base")) == ([one, two], ["shared"])
    assert owner("image", "remove", one).returncode == 0
    assert (owner.stored("base"), owner.stored("top")) == (["shared"], ["2"])
    assert owner("image", "remove", two).returncode == 0
    assert owner.layers() == owner.names() == []
    assert "no image or snapshot" in owner("image", "remove", two).stderr


def test_prune_frees_what_a_tag_stood_for_before(user, layout):
    user.pull(layout.add("t", BASE, [file("top", "old")]))
    user.pull(layout.add("t", BASE, [file("top", "new")]))
    assert json.loads(user("image", "prune", "--json").stdout) == {"layers": 1, "size_bytes": 3}
    assert (user.stored("base"), user.stored("top")) == (["shared"], ["new"])


def test_a_held_layer_keeps_those_below_it(user, layout):
    image = layout.add("t", BASE, [file("top", "1")])
    user.pull(image)
    held = os.open(next(x for x in user.layers() if (x / "parent").exists()), os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    user("image", "remove", image)
    assert len(user.layers()) == 2
    os.close(held)
    user("image", "prune")
    assert user.layers() == []


def test_an_image_does_not_run_with_its_store_writable(user, layout):
    image = layout.add("t", BASE)
    user.pull(image)
    done = user("run", "--image", image, "--mount", "data:/data:rw", "--", "true")
    assert done.returncode != 0 and "the store" in done.stderr, done.stderr


def test_an_altered_layer_is_refused(user, layout):
    image = layout.add("t", BASE)
    layout.blob_path(layout.layers_of("t")[0]["digest"]).write_bytes(tar([file("base", "evil")]))
    assert "does not match its digest" in user.refusal(image)
    assert user.layers() == []


def test_an_index_gives_this_machines_image(user, layout):
    other = layout.manifest([file("which", "other")], architecture="s390x")
    ours = layout.manifest([file("which", "ours")])
    user.pull(layout.tag("both", layout.index(s390x=other, **{ARCHITECTURE: ours})))
    assert user.stored("which") == ["ours"]
    only_other = layout.tag("other", layout.index(s390x=other))
    assert f"no image for linux/{ARCHITECTURE}" in user.refusal(only_other)
    assert "is for linux/s390x" in user.refusal(layout.tag("bare", other))


def test_a_layout_needs_its_tag_only_when_it_has_several(user, layout):
    layout.add("one", BASE)
    assert user.pull("oci:layout")["name"] == f"oci:{layout.path}"
    layout.add("two", BASE)
    assert "two one" in user.refusal("oci:layout")
    assert "no image 'three'" in user.refusal("oci:layout:three")


def test_an_archive_that_skopeo_wrote(owner, layout, user_dir):
    needs("skopeo")
    source = layout.add("t", BASE, [file("top", "1")])
    target = f"docker-archive:{user_dir}/saved.tar:example:1"
    subprocess.run(["skopeo", "copy", "--quiet", source, target], check=True)
    assert owner.pull("docker-archive:saved.tar")["layers"] == 2
    assert owner.pull(target)["layers"] == 2
    subprocess.run(["gzip", user_dir / "saved.tar"], check=True)
    assert owner.pull("docker-archive:saved.tar.gz")["layers"] == 2
    assert (owner.stored("base"), owner.stored("top")) == (["shared"], ["1"])


def old_docker_archive(path, layer, stored):
    configuration = json.dumps({"rootfs": {"diff_ids": [digest_of(layer)]}}).encode()
    name = digest_of(configuration).removeprefix("sha256:") + ".json"
    manifest = json.dumps([{"Config": name, "Layers": ["id/layer.tar"]}])
    path.write_bytes(tar([file("manifest.json", manifest), file(name, configuration), *stored]))
    return f"docker-archive:{path}"


def test_an_old_archives_links_are_followed_only_inside_it(user, user_dir):
    layer = tar(BASE)
    (user_dir / "host.tar").write_bytes(layer)
    outside = [symlink("id/layer.tar", user_dir / "host.tar")]
    assert "cannot open" in user.refusal(old_docker_archive(user_dir / "a.tar", layer, outside))
    inside = [file("first/layer.tar", layer), symlink("id/layer.tar", "../first/layer.tar")]
    user.pull(old_docker_archive(user_dir / "b.tar", layer, inside))
    assert user.stored("base") == ["shared"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("localhost/Upper", "lower case"),
        ("localhost/a/../b", "no image's name"),
        ("localhost/a:bad?tag", "malformed tag"),
        ("localhost/a@sha256:12", "malformed digest"),
        ("localhost/" + "a" * 300, "too long"),
        ("oci:", "no image's name"),
        ("oci:missing", "cannot open the OCI layout"),
        ("oci:.", "index.json"),
        ("docker-archive:missing.tar", "cannot open the archive"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(user, name, message):
    assert message in user.refusal(name)


def test_a_store_of_a_later_format_or_open_to_others_is_refused(user, layout):
    user.pull(layout.add("t", BASE))
    assert (user.store / "format").read_text() == "1\n"
    user.store.chmod(0o755)
    assert "chmod 700" in user("image", "list").stderr
    user.store.chmod(0o700)
    (user.store / "format").write_text("2\n")
    assert "has format '2'" in user("image", "prune").stderr
    assert user.stored("base") == ["shared"]
