"""A store of its own for each test."""

import sys

import pytest

from helpers import ROOT

sys.path.insert(0, str(ROOT / "python"))


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data/agent-sandbox"
