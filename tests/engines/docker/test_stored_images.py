"""What `docker save` writes, on the built-in engine, and the choice between the store and Docker."""

import json
import os

import pytest

from engines.docker.support import call, in_rig
from network.index import make_index
from network.rig import files_of, private_network, serve  # noqa: F401

pytestmark = in_rig


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The options that run a command on the test image, from a store of this module's own."""
    folder = tmp_path_factory.mktemp("saved")
    call("docker", "save", "--output", folder / "image.tar", os.environ["ASB_TEST_IMAGE"])
    env = os.environ | {"XDG_DATA_HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    return ["--image", f"docker-archive:{folder}/image.tar"], env


def test_auto_leaves_a_name_that_is_not_in_the_store_to_the_engine(cli, saved):
    flags, env = saved
    named = ["--image", os.environ["ASB_TEST_IMAGE"]]
    backends = [cli.result(*image, "--", "true", env=env)["backend"] for image in (named, flags)]
    assert backends == ["docker", "native"]


def test_packages_slots_and_warm_starts_on_an_image(cli, saved, tmp_path):
    flags, env = saved
    job = json.dumps({"code": "import plain; print(plain.name)"}) + "\n"
    with serve(files_of(make_index(tmp_path))) as index:
        env = env | {"PIP_INDEX_URL": f"{index.url}/simple"}
        done = cli("batch", "-", "--jobs", 1, *flags, "--with", "plain", input=job * 3, env=env)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [r["stdout"] for r in results] == ["plain\n"] * 3, done.stderr
    assert results[-1]["reused"] and results[-1]["warm"]
