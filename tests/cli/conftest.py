"""Fixtures for the commands that look for engines."""

import os

import pytest


@pytest.fixture
def no_engines(tmp_path):
    """An environment whose PATH is an empty folder, so that no test reaches the host's engines."""
    folder = tmp_path / "bin"
    folder.mkdir()
    return os.environ | {"PATH": str(folder)}
