"""Each test here runs with a memory cgroup where the caller has one, and as a user who has none."""

import json
import shutil

import pytest

from helpers import LIBRARY, PYTHON, ROOT, Command


@pytest.fixture(params=["self", "user"])
def caller(request):
    return request.getfixturevalue("cli" if request.param == "self" else "user_cli")


@pytest.fixture(scope="session")
def public_library(public_binary):
    """The environment in which any user can import the Python package."""
    folder = public_binary.parent
    shutil.copytree(ROOT / "python/agent_sandbox", folder / "agent_sandbox", dirs_exist_ok=True)
    return {"PYTHONPATH": str(folder), "AGENT_SANDBOX_LIBRARY": shutil.copy(LIBRARY, folder)}


@pytest.fixture
def in_box(caller, backend, public_library):
    """Runs a script as `caller`, with `box` open. Returns the value that it leaves in `answer`."""

    def run(script, **policy):
        program = "\n".join(
            [
                "import json, time, agent_sandbox",
                f"box = agent_sandbox.Sandbox('agent').open(**{backend.keywords | policy!r})",
                script,
                "box.close()",
                "print(json.dumps(answer))",
            ]
        )
        python = Command(*caller.argv[:-1], PYTHON, **caller.options)
        done = python("-c", program, env={"PATH": "/usr/bin:/bin", **public_library}, timeout=240)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
