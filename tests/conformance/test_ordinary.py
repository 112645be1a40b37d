"""Ordinary programs, from the shared cases, print exactly what they print outside."""

import pytest

from helpers import shared_glob

pytestmark = pytest.mark.needs("ordinary")


def programs(group):
    return shared_glob(f"cases/{group}/*.out")


def check(box, expected, profile):
    box.unless_lacking(expected.stem)
    (source,) = (p for p in expected.parent.glob(f"{expected.stem}.*") if p != expected)
    r = box.json("--profile", profile, "--file", source)
    assert (r["status"], r["stdout"]) == ("ok", expected.read_text()), r["stderr"]


@pytest.mark.parametrize("expected", programs("small"))
def test_small_programs_run_under_hardened(box, expected):
    check(box, expected, "hardened")


@pytest.mark.needs("host_tools")
@pytest.mark.parametrize("expected", programs("tools"))
def test_tools_run_under_agent(box, expected):
    check(box, expected, "agent")
