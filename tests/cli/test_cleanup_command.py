"""What `cleanup` says of an engine that it cannot ask."""

import pytest


@pytest.fixture
def silent_engines(tmp_path):
    """Clients that are installed, and whose engines do not answer."""
    for name in ("docker", "kubectl"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'connection refused' >&2; exit 1\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "config").write_text("apiVersion: v1\n")
    return {"PATH": str(tmp_path), "KUBECONFIG": str(tmp_path / "config")}


@pytest.mark.parametrize("backend", ["docker", "kubernetes"])
def test_an_engine_that_does_not_answer_is_named(cli, silent_engines, backend):
    done = cli("cleanup", "--session", "nobody", env=silent_engines)
    assert done.returncode == 0 and f"{backend} was not searched" in done.stderr
    assert done.stdout != "nothing to remove\n"
    assert "podman" not in done.stderr

    done = cli("cleanup", "--backend", backend, env=silent_engines)
    assert (done.returncode, done.stdout) == (1, "")
    assert "connection refused" in done.stderr
