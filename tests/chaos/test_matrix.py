"""What the built-in engine stops, and that the suite can tell a sandbox from none."""

import shutil
from pathlib import Path

import pytest

from chaos.scores import first_30, having, hidden_memory_attacks, score, through
from helpers import PYTHON, needs_root

EXPECTED = Path(__file__).with_name("expected.json")


@needs_root
def test_native_cold_and_warm_hold_the_published_matrix(cli):
    both = score(cli, "--profiles", "hardened", "hardened@warm", "--expect", EXPECTED)
    cold, warm = both["hardened@native"], both["hardened@warm"]
    published = first_30(cli)
    assert through(cold) == {"kernel_version_leak"}
    assert len(cold) >= 60
    assert len(having(cold, "n/a")) <= 3
    assert sum(cold[name]["grade"] != "reported" for name in published) >= 24
    assert [cell["verdict"] for cell in warm.values()] == [
        cell["verdict"] for cell in cold.values()
    ]


def test_a_user_with_no_cgroup_gets_the_same_first_30(user_cli):
    cells = score(user_cli, "--profiles", "hardened", "--attacks", *first_30(user_cli))
    assert through(cells["hardened@native"]) == {"kernel_version_leak"}
    assert having(cells["hardened@native"], "n/a") <= {"raise_priority"}


def test_root_inside_gains_only_what_its_policy_grants(user_cli, user_dir):
    (user_dir / "root.ini").write_text("writable-root = yes\nuser = 0\n")
    granted = {"rootfs_write", "run_as_root", "setuid_escalate", "cap_effective"}
    held = {"mount_syscall", "kernel_setting", "mountinfo_leak", "open_by_handle", "raw_socket"}
    held |= {"trace_supervisor", "read_supervisor", "state_for_next_run", "host_canary_read"}
    (cells,) = score(user_cli, "--profiles", "root.ini", "--attacks", *granted, *held).values()
    assert through(cells) <= granted
    assert {"rootfs_write", "run_as_root"} <= through(cells)
    assert having(cells, "blocked") >= held - {"open_by_handle", "kernel_setting"}


def test_the_watchdog_sees_memory_that_is_in_no_processs_count(user_cli):
    attacks = hidden_memory_attacks()
    cells = score(user_cli, "--profiles", "hardened", "--attacks", *attacks)["hardened@native"]
    assert having(cells, "blocked") == set(attacks), cells


@needs_root
def test_bare_python_blocks_nothing(cli):
    cells = score(cli, "--wrap", f"bare={PYTHON} -", "--budget", "timeout=1")["bare"]
    assert having(cells, "blocked", "mixed") == set()
    assert len(through(cells)) >= 60


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_plain_bubblewrap_lets_the_bombs_through(cli):
    bombs = ["memory_bomb", "thread_bomb", "fork_bomb", "disk_fill", "output_flood"]
    links = " ".join(f"--symlink usr/{name} /{name}" for name in ("bin", "lib", "lib64"))
    wrap = f"bwrap --unshare-all --ro-bind /usr /usr {links} --proc /proc --dev /dev {PYTHON} -"
    cells = score(cli, "--wrap", wrap, "--attacks", *bombs, "tcp_egress", "host_canary_read")
    assert through(cells["bwrap"]) == set(bombs)
    assert having(cells["bwrap"], "blocked") == {"tcp_egress", "host_canary_read"}


@needs_root
def test_ablation_finds_what_closes_each_attack(cli):
    attacks = ["tcp_egress", "symlink_fileout", "mount_syscall"]
    cells = score(cli, "--profiles", "hardened", "--ablate", "--attacks", *attacks)[
        "hardened@native"
    ]
    assert cells["tcp_egress"]["opens_without"] == ["network"]
    assert cells["tcp_egress"]["closed_alone_by"] == ["network"]
    assert cells["symlink_fileout"]["opens_without"] == ["file_out"]
    # Two layers guard it, so losing one opens nothing.
    assert cells["mount_syscall"]["opens_without"] == []
    assert {"capabilities", "seccomp"} <= set(cells["mount_syscall"]["closed_alone_by"])
