"""A home apart from the working directory, which the docker and microvm rigs test."""


def test_the_coding_profile_with_its_files_in_memory(cli, backend):
    flags = [*backend.flags, "--profile", "coding", "--storage", "memory"]
    script = "cp /bin/sh ~; cp /bin/sh /tmp; ~/sh -c 'echo $HOME'; /tmp/sh -c pwd; ls"
    result = cli.result(*flags, "--", "sh", "-c", script)
    assert (result["stdout"], result["stderr"]) == ("/home/sandbox\n/workspace\n", "")
