"""A home apart from the working directory, on each back end that has a root of its own."""

import pytest


def test_the_coding_profile_with_its_files_in_memory(cli, backend):
    if backend in ("landlock", "subprocess"):
        pytest.skip("it has no root to put a home in")
    flags = [*backend.flags, "--profile", "coding", "--storage", "memory"]
    if backend == "kubernetes":
        flags += ["--memory", "256m", "--cpus", "0.5"]  # so that it fits on the rig's node
    script = "cp /bin/sh ~; cp /bin/sh /tmp; ~/sh -c 'echo $HOME'; /tmp/sh -c pwd; ls"
    result = cli.result(*flags, "--", "sh", "-c", script)
    assert (result["stdout"], result["stderr"]) == ("/home/sandbox\n/work\n", "")
