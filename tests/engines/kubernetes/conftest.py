"""Fixtures for the tests that run inside tests/rigs/with-kubernetes."""

import os

import pytest

from engines.kubernetes.cluster import Namespace


@pytest.fixture(scope="module")
def namespace(request, tmp_path_factory):
    # Any other cluster is somebody's own.
    if "ASB_NODE_ADDRESS" not in os.environ:
        pytest.skip("needs the test cluster: ./dev test engines kubernetes")
    space = Namespace(request.path.stem.replace("_", "-"), tmp_path_factory.mktemp("namespace"))
    yield space
    space.kubectl("delete", "namespace", space.name, "--wait=false")
