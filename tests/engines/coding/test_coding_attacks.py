"""`coding` blocks all that `hardened` does, but for what it allows on purpose."""

from chaos.scores import having, score, through
from helpers import needs_root

OPEN = {"kernel_version_leak", "exec_from_tmp"}
# They are sized for the limits of `hardened`.
BOMBS_THAT_FIT = {
    "descriptor_bomb",
    "disk_fill",
    "fork_bomb",
    "giant_file",
    "inode_bomb",
    "memory_bomb",
    "memory_in_memfd",
    "memory_in_pipes",
    "memory_in_shared_mapping",
    "memory_in_sockets",
    "memory_in_sysv",
    "memory_in_tmpfs",
    "sparse_fileout",
    "thread_bomb",
}
SMALL = """extends = coding
memory = 128m
pids = 64
nofile = 256
workspace = 32m
tmp = 16m
fsize = 8m
"""


@needs_root
def test_coding_opens_exec_from_tmp_and_the_bombs_that_fit(cli):
    cells = score(cli, "--profiles", "coding")["coding@native"]
    assert through(cells) - BOMBS_THAT_FIT == OPEN
    assert having(cells, "error") == set()


@needs_root
def test_its_limits_hold_against_bombs_that_do_not_fit(cli, tmp_path):
    (tmp_path / "small.ini").write_text(SMALL)
    cells = score(cli, "--profiles", tmp_path / "small.ini", "--attacks", *BOMBS_THAT_FIT)
    assert through(cells["small@native"]) == set()
    assert len(having(cells["small@native"], "blocked")) >= len(BOMBS_THAT_FIT) - 1
