"""The user's engines. These tests run inside tests/rigs/with-rootless."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from engines.emulated import caller, logged_in, only_in_the_rig  # noqa: F401

DELEGATION = Path("/etc/systemd/system/user@.service.d/delegate.conf")


@pytest.fixture(scope="module")
def login(request):
    """The user is logged in, and systemd delegates the controllers in the module's DELEGATED."""
    DELEGATION.parent.mkdir(exist_ok=True)
    DELEGATION.write_text(f"[Service]\nDelegate=\nDelegate={request.module.DELEGATED}\n")
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    with logged_in():
        yield
    subprocess.run(["systemctl", "stop", "user-61235.slice"], check=True)


@pytest.fixture(scope="module")
def user(login):
    return caller("session")


@pytest.fixture(scope="session")
def busybox(tmp_path_factory):
    """A root to import as an image. It is small, because an emulated host unpacks slowly."""
    archive = tmp_path_factory.mktemp("image") / "busybox.tar"
    program = os.environ["ASB_BUSYBOX"]
    applets = subprocess.check_output([program, "--list"], text=True).split()
    with tarfile.open(archive, "w", dereference=True) as root:
        root.add(program, "bin/busybox")
        for name in set(applets) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            root.addfile(link)
    return archive.read_bytes()


@pytest.fixture
def folder(user_dir):
    """A folder of the user's, which others may read."""
    shutil.chown(user_dir, "tester", "tester")
    user_dir.chmod(0o755)
    return user_dir
