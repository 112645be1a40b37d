"""Images from our own store on gVisor."""

import os
import shutil
from pathlib import Path

import pytest

from engines.docker.support import in_rig
from engines.stored_images import *  # noqa: F403
from network.index import make_index
from network.rig import files_of, serve
from oci import busybox, symlink

pytestmark = in_rig


@pytest.fixture
def boundary():
    return "gvisor"


def test_a_link_cannot_lead_a_mount_over_proc(user, layout):
    image = layout.add("t", busybox(), [symlink("data", "/")])
    (user.home / "in").mkdir()
    flags = ["--backend", "gvisor", "--image", image, "--mount", f"{user.home}/in:/data/proc"]
    done = user("run", *flags, "--", "true")
    assert done.returncode == 125 and "a link on the way" in done.stderr, done.stderr


def test_packages_are_installed_for_the_images_python(user, tmp_path):
    archive = user.home / "image.tar"
    rig_cache = Path(os.environ["ASB_TOOL_ROOT"]).parents[1]
    shutil.copyfile(rig_cache / "test-image/image.tar", archive)
    archive.chmod(0o644)
    flags = ["--backend", "gvisor", "--timeout", 120, "--image", f"docker-archive:{archive}"]
    with serve(files_of(make_index(tmp_path))) as index:
        env = os.environ | {"PIP_INDEX_URL": f"{index.url}/simple"}
        code = "import plain; print(plain.name)"
        done = user("run", *flags, "--with", "plain", "--code", code, env=env)
    assert done.stdout == "plain\n", done.stderr
