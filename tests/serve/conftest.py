"""Fixtures for the tests of `serve`."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from serve.server import Server, without_e2b_settings

CLIENTS = Path(__file__).parent / "clients"


@pytest.fixture(scope="module")
def server(cli, tmp_path_factory):
    """A server with every default, and a store of its own."""
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path_factory.mktemp("data"))}
    with Server(*cli.line("serve"), env=env) as started:
        yield started


@pytest.fixture
def serve(cli):
    """A function that starts a server with other flags."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Server(*cli.line("serve", *flags), **options)
        )


@pytest.fixture
def node_folder(npm_install, tmp_path):
    """A folder in which node finds the clients' packages."""
    (tmp_path / "node_modules").symlink_to(npm_install(CLIENTS) / "node_modules")
    return tmp_path


@pytest.fixture
def node_test(node_folder):
    """A function that runs one of the node:test files in clients/."""

    def run(name, **variables):
        shutil.copy(CLIENTS / name, node_folder)
        argv = ["node", "--test-reporter=spec", name]
        env = {**without_e2b_settings(), **variables}
        assert subprocess.run(argv, cwd=node_folder, env=env).returncode == 0

    return run
