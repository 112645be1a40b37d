"""The auditor's map names every protection, and only code that is there."""

import re

from helpers import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
CORE = ROOT / "src/core"


def stale_names(text):
    """Of each `folder/file.c` and the `name` or `name()` after it, those that the source lacks."""
    stale = []
    for path, names in re.findall(r"`(\w+/\w+\.[ch])`((?:\s+(?:and\s+)?`\w+(?:\(\))?`)+)", text):
        found = [file for file in (CORE / path, CORE.parent / path) if file.exists()]
        words = set(re.findall(r"\w+", found[0].read_text())) if found else set()
        stale += [f"{path} {name}" for name in re.findall(r"`(\w+)", names) if name not in words]
    return stale


def test_the_functions_named_are_in_their_files():
    assert stale_names(PAGE) == []


def test_a_stale_name_is_caught():
    text = "`guest/child.c` `load_filter()` and `gone()`, `guest/gone.c` `main()`"
    assert stale_names(text) == ["guest/child.c gone", "guest/gone.c main"]


def test_every_protection_has_its_place():
    names = re.findall(r'\[ASB_P_\w+\] = "(\w+)"', (CORE / "policy/protection.c").read_text())
    section = PAGE.split("## Where each protection is applied")[1].split("\n## ")[0]
    assert "seccomp" in names
    assert [name for name in names if f"`{name}`" not in section] == []
