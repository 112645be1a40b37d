"""What every test needs: the binary under test, the shared data, and other users to run as."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ASB_BUILD", ROOT / "build")).resolve()
BINARY = BUILD / "agent-sandbox"
SANITIZED = "ASB_SANITIZED" in os.environ
# Python cannot load a sanitized library, so it gets the plain one.
LIBRARY = (ROOT / "build" if SANITIZED else BUILD) / "libagent-sandbox.so"
PYTHON = "/usr/bin/python3"

# No account has this id, so nothing else on the machine counts against its limits.
UNPRIVILEGED_ID = 61234

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


class Command:
    """A way to start `agent-sandbox`. Calling it runs one command line to its end."""

    def __init__(self, *argv, uid=None, **options):
        self.argv = [str(word) for word in argv]
        self.uid = os.geteuid() if uid is None else uid
        self.options = options

    def __call__(self, *args, **options):
        """Return the CompletedProcess. Output is text unless `text=False`; input is empty."""
        defaults = {"text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(self.line(*args), **{**defaults, **self.options, **options})

    def line(self, *args):
        return [*self.argv, *map(str, args)]

    def popen(self, *args, **options):
        return subprocess.Popen(self.line(*args), **{**self.options, **options})

    def result(self, *args, **options):
        """Return the parsed result of `run --json ARGS`."""
        done = self("run", "--json", *args, **options)
        assert done.stdout, f"no result, exit {done.returncode}: {done.stderr}"
        return json.loads(done.stdout)


class Backend(str):
    """A back end's name, with what selects it under the current rig."""

    @property
    def keywords(self):
        """For the Python API."""
        chosen = {"backend": str(self)}
        if self in ("docker", "podman", "kubernetes") and "ASB_TEST_IMAGE" in os.environ:
            chosen["image"] = os.environ["ASB_TEST_IMAGE"]
        return chosen

    @property
    def flags(self):
        """For the command line."""
        return [word for name, value in self.keywords.items() for word in (f"--{name}", value)]


def shared(relative):
    """Return a path in the public data beside the checkout, or skip the test."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not beside the checkout")
    return path


def shared_glob(pattern):
    """List shared files for `parametrize`; with none, one parameter that skips and says why."""
    absent = pytest.mark.skip(reason=f"../shared/{pattern} is not beside the checkout")
    paths = sorted((ROOT.parent / "shared").glob(pattern))
    return [pytest.param(path, id=path.name) for path in paths] or [
        pytest.param(None, marks=absent)
    ]


def wait_until(condition, what, seconds=60):
    """Return the first true value of `condition()`. The deadline only catches a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def expiring_after(reached, run, seconds):
    """Return `run(seconds)` and its seconds, for a deadline that must expire after some point.

    A busy machine can use up a short deadline first, and such a run shows nothing. Only then is
    it taken again, with a longer one. `reached(result)` must not be what the test asserts.
    """
    for longer in (seconds, 4 * seconds, 16 * seconds):
        if reached(result := run(longer)):
            return result, longer
    pytest.fail(f"even {longer} s passed before it reached its point: {result}")
