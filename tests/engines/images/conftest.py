"""A store and a layout of each test's own, for root and for an ordinary user."""

import json
import os

import pytest

from helpers import Command
from oci import Layout


class Owner(Command):
    """The command, with a store and a Docker configuration in `home`."""

    def __init__(self, command, home):
        variables = [f"XDG_DATA_HOME={home}/data", f"DOCKER_CONFIG={home}/docker"]
        super().__init__("env", *variables, *command.argv, uid=command.uid, cwd=home)
        self.home = home
        self.store = home / "data/agent-sandbox"

    def pull(self, reference, **options):
        done = self("image", "pull", "--json", reference, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, reference, **options):
        done = self("image", "pull", reference, **options)
        assert done.returncode != 0
        assert self.leftovers() == []
        return done.stderr

    def names(self):
        return [row["name"] for row in json.loads(self("image", "list", "--json").stdout)]

    def layers(self):
        return sorted((self.store / "layers").iterdir())

    def leftovers(self):
        return list((self.store / "staging").iterdir())

    def stored(self, name):
        """The contents of each layer's file of that name."""
        paths = [layer / "fs" / name for layer in self.layers()]
        return sorted(path.read_text() for path in paths if path.is_file())

    def output(self, image, script, *flags):
        result = self.result("--image", image, *flags, "--", "sh", "-c", script)
        assert result["status"] == "ok", json.dumps(result)
        return result["stdout"]

    def configure_docker(self, **configuration):
        (self.home / "docker").mkdir(exist_ok=True)
        (self.home / "docker/config.json").write_text(json.dumps(configuration))


@pytest.fixture
def user(user_cli, user_dir):
    return Owner(user_cli, user_dir)


@pytest.fixture(params=["user", "root"])
def owner(request, cli, user_cli, user_dir):
    if request.param == "user":
        return Owner(user_cli, user_dir)
    if os.geteuid() != 0:
        pytest.skip("needs root")
    return Owner(cli, user_dir)


@pytest.fixture
def layout(user_dir):
    return Layout(user_dir / "layout")
