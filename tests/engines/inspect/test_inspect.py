"""The provider under the real Inspect AI, in the Python that ASB_TEST_INSPECT_PYTHON names."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

import doc_examples
from helpers import ROOT

PYTHON = os.environ.get("ASB_TEST_INSPECT_PYTHON", sys.executable)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which Inspect finds the entry points that pyproject.toml declares."""
    probe = "import importlib.util as u; exit(not u.find_spec('inspect_ai'))"
    if subprocess.run([PYTHON, "-c", probe], check=False).returncode:
        pytest.skip(f"{PYTHON} has no inspect_ai: set ASB_TEST_INSPECT_PYTHON to one that has")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    site = tmp_path_factory.mktemp("site")
    info = site / "agent_sandbox_native-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    points = [f"{name} = {to}\n" for name, to in project["entry-points"]["inspect_ai"].items()]
    (info / "entry_points.txt").write_text("".join(["[inspect_ai]\n", *points]))
    return {
        "PYTHONPATH": f"{ROOT / 'python'}:{site}",
        "EXAMPLE_PYTHON": PYTHON,
        "XDG_DATA_HOME": str(site / "data"),
    }


@pytest.fixture(scope="module")
def seen(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluations")
    script = Path(__file__).with_name("evaluations.py")
    env = {**os.environ, **installed}
    subprocess.run([PYTHON, script], cwd=folder, env=env, check=True, timeout=300)
    return json.loads((folder / "seen.json").read_text())


def test_self_check_fails_only_where_the_manual_says(seen):
    named = re.findall(r"^\| `(test_\w+)` \|", (ROOT / "docs/inspect.md").read_text(), re.M)
    failed = {name: why for name, why in seen["self_check"].items() if why is not True}
    assert set(failed) == set(named) & set(seen["self_check"]), failed
    assert seen["self_check"]["test_write_text_file_without_permissions"] is True


def test_a_model_is_told_of_failures_and_the_sample_goes_on(seen):
    assert seen["tools"] == ["given\nset up\n", "timeout", "limit", "still here\n"]


def test_a_timeout_past_the_policys_greatest_is_accepted(seen):
    assert seen["patient"]


def test_a_profile_file_sets_the_policy(seen):
    assert seen["profile"] == "77\n"


def test_what_is_no_profile_is_refused_with_the_remedy(seen):
    assert "name a profile's .ini file" in seen["refusal"]


def test_a_sandbox_ends_with_its_sample(seen):
    assert seen["afterwards"] == "SandboxClosedError"


def test_the_manual(request, installed, tmp_path):
    doc_examples.run_named(request, tmp_path, installed)


def test_the_package_does_not_import_inspect():
    program = "import sys; sys.modules['inspect_ai'] = None; import agent_sandbox"
    subprocess.run([PYTHON, "-c", program], env=doc_examples.environment(), check=True)
