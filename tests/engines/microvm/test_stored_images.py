"""Images from our own store in a microVM."""

import pytest

from engines.stored_images import *  # noqa: F403


@pytest.fixture
def boundary():
    return "microvm"
