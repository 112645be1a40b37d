"""Fixtures for every suite."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")

from helpers import BINARY, LIBRARY, UNPRIVILEGED_ID, Backend, Command  # noqa: E402

os.environ["AGENT_SANDBOX_LIBRARY"] = str(LIBRARY)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """A file named `thorough` marks every test in its folder, and CI does not start their rig."""
    for item in items:
        if item.path.with_name("thorough").exists():
            item.add_marker(pytest.mark.thorough)


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on every test's name, and bytes such as gzip's hold the time of day."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", params=os.environ.get("ASB_TEST_BACKENDS", "native").split())
def backend(request):
    """Each back end that $ASB_TEST_BACKENDS names."""
    return Backend(request.param)


@pytest.fixture(scope="session")
def cli():
    """The binary under test, run as the current user."""
    assert BINARY.exists(), f"{BINARY} is missing; run ./dev build"
    return Command(BINARY)


@pytest.fixture(scope="session")
def public_binary(cli):
    """A copy of the binary that any user can reach, wherever the checkout is."""
    with tempfile.TemporaryDirectory(prefix="asb-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(shutil.copy(BINARY, folder))


@pytest.fixture
def user_dir():
    """A folder that belongs to `user_cli`'s user, who cannot reach pytest's `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="asb-test-") as folder:
        if os.geteuid() == 0:
            os.chown(folder, UNPRIVILEGED_ID, UNPRIVILEGED_ID)
        yield Path(folder)


@pytest.fixture
def user_cli(public_binary, user_dir):
    """The binary under test, run in `user_dir` by a user without privileges."""
    if os.geteuid() != 0:
        return Command(public_binary, cwd=user_dir)
    ids = [f"--reuid={UNPRIVILEGED_ID}", f"--regid={UNPRIVILEGED_ID}", "--clear-groups"]
    home = ["env", "-u", "XDG_RUNTIME_DIR", "-u", "XDG_CACHE_HOME", f"HOME={user_dir}"]
    return Command("setpriv", *ids, *home, public_binary, uid=UNPRIVILEGED_ID, cwd=user_dir)


@pytest.fixture(scope="session")
def npm_install():
    """A function from a folder with a package.json to a cached folder with its node_modules."""

    def install(source):
        if not shutil.which("npm"):
            pytest.skip("npm is not installed")
        manifests = sorted(Path(source).glob("package*.json"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in manifests)).hexdigest()
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        target = cache / "agent-sandbox-dev" / f"npm-{digest[:16]}"
        target.mkdir(parents=True, exist_ok=True)
        with open(target / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (target / "installed").exists():
                for path in manifests:
                    shutil.copy(path, target)
                verb = "ci" if (target / "package-lock.json").exists() else "install"
                quiet = ["--ignore-scripts", "--no-audit", "--no-fund"]
                subprocess.run(["npm", verb, *quiet], cwd=target, check=True)
                (target / "installed").touch()
        return target

    return install
