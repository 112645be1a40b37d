"""The `box` fixture: `run` on one back end, with the tests chosen by its expectations.

ASB_CONFORMANCE=core or =full overrides the choice of tests. ASB_TEST_SLOWDOWN multiplies the
deadlines that a test expects to expire, for emulated machines.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from conformance.expectations import EXPECT

WITHOUT_ROOT = ("native", "landlock")


def pytest_configure(config):
    config.addinivalue_line("markers", "core: also runs on back ends that take seconds to start")
    config.addinivalue_line("markers", "needs(*features): see tests/conformance/expectations.py")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if item.path.parent != Path(__file__).parent:
            return True
        backend, caller = item.callspec.params["backend"], item.callspec.params["caller"]
        scope = os.environ.get("ASB_CONFORMANCE")
        if caller == "user" and (
            backend not in WITHOUT_ROOT or os.geteuid() != 0 or scope == "core"
        ):
            return False
        if scope is None and not EXPECT[backend].slow:
            # Without root it is the limits that take another route.
            scope = "full" if caller == "self" or item.path.name == "test_limits.py" else "core"
        return scope == "full" or item.get_closest_marker("core")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


class Box:
    def __init__(self, cli, backend, folder):
        self.cli, self.backend, self.folder = cli, backend, folder
        self.slowdown = float(os.environ.get("ASB_TEST_SLOWDOWN", EXPECT[backend].slowdown))
        self.flags = [*backend.flags, "--timeout", self.seconds(60)]
        if backend == "subprocess":
            self.flags += ["--profile", "subprocess"]
        self.started = []

    def hand_over_files(self):
        if self.cli.uid == os.geteuid():
            return
        # A sandbox that is ending may remove its own folder from under the walk.
        for parent, folders, files in os.walk(self.folder):
            for name in folders + files:
                with contextlib.suppress(FileNotFoundError):
                    os.lchown(Path(parent, name), self.cli.uid, self.cli.uid)

    def seconds(self, nominal):
        return str(min(3600, nominal * self.slowdown))

    def command(self, *args, stdin=b"", env=None):
        self.hand_over_files()
        environment = os.environ | (env or {})
        return self.cli(*args, input=stdin, text=False, cwd=self.folder, env=environment)

    def run(self, *args, **options):
        return self.command("run", *self.flags, *args, **options)

    def json(self, *args, **options):
        done = self.run("--json", *args, **options)
        result = json.loads(done.stdout)
        assert result["error"] is None
        assert result["exit_code"] == done.returncode
        return result

    def python(self, code, *flags):
        return self.json(*flags, "--code", code)

    def sh(self, script, *flags):
        return self.json(*flags, "--", "sh", "-c", script)

    def start(self, *args, env=None, **options):
        self.hand_over_files()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**pipes, "cwd": self.folder, "env": os.environ | (env or {}), **options}
        self.started.append(self.cli.popen("run", *self.flags, *args, **options))
        return self.started[-1]

    def require(self, tool, known={}):  # noqa: B006 (the default is the cache)
        key = (self.backend, tool)
        if key not in known:
            known[key] = self.sh(f"command -v {tool}")["status"] == "ok"
        if not known[key]:
            pytest.skip(f"the root that {self.backend} runs on has no {tool}")

    def unless_lacking(self, *names):
        for name in names:
            if reason := EXPECT[self.backend].lacks.get(name):
                pytest.skip(f"{self.backend}: {reason}")


@pytest.fixture(params=["self", "user"])
def caller(request):
    """Root also runs tests of some back ends as a user without privileges."""
    return request.param


@pytest.fixture
def tmp_path(request, tmp_path, caller):
    return request.getfixturevalue("user_dir") if caller == "user" else tmp_path


@pytest.fixture
def box(request, caller, backend, tmp_path):
    cli = request.getfixturevalue("user_cli" if caller == "user" else "cli")
    opened = Box(cli, backend, tmp_path)
    needed = [name for mark in request.node.iter_markers("needs") for name in mark.args]
    opened.unless_lacking(request.node.originalname, *needed)
    yield opened
    for process in opened.started:
        with process:
            process.terminate()
