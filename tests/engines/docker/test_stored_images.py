"""Images from our own store on gVisor."""

import pytest

from engines.docker.support import in_rig
from engines.stored_images import *  # noqa: F403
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
