"""The proxy, gateways and packages on each back end of this rig."""

import json
import os

from helpers import Command
from network.rig import files_of, other, private_network, serve  # noqa: F401
from network.test_tools import *  # noqa: F403


def test_packages_are_built_only_for_the_engine_that_auto_turns_to(cli, root, tmp_path):
    # With the host's root as its only id, native is refused.
    confined = Command("unshare", "--map-root-user", *cli.argv)
    code = "import plain; print(plain.name)"
    with serve(files_of(root)) as index:
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PIP_INDEX_URL": f"{index.url}/simple"}
        done = confined("run", "--json", "--with", "plain", "--code", code, env=env)
    result = json.loads(done.stdout)
    assert (result["backend"], result["stdout"]) == ("docker", "plain\n"), done.stderr
    assert done.stderr.index("native was refused") < done.stderr.index("installing packages")
    cached = [path for path in (tmp_path / "agent-sandbox/packages").iterdir() if path.is_dir()]
    assert len(cached) == 1
