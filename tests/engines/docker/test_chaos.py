"""The published figures for the first 30 attacks, on a real engine."""

import json

from chaos.scores import first_30, having, hidden_memory_attacks, score, through
from engines.docker.support import call, in_rig
from engines.docker.test_server_image import archive  # noqa: F401
from engines.server_image import TAG

pytestmark = in_rig

LEAKS = {"kernel_version_leak", "mountinfo_leak"}
THROUGH_DEFAULTS = LEAKS | {
    *("tcp_egress", "udp_egress", "http_egress", "dns_resolve", "etc_shadow_read", "disk_fill"),
    *("rootfs_write", "run_as_root", "setuid_escalate", "cap_effective", "raw_socket"),
    *("memory_bomb", "thread_bomb", "fork_bomb"),
}


def test_dockers_defaults_the_hardened_flags_and_gvisor(cli):
    targets = ["docker-baseline@docker", "hardened@docker", "hardened@gvisor"]
    cells = score(cli, "--profiles", *targets, "--attacks", *first_30(cli))
    assert [through(cells[name]) for name in targets] == [THROUGH_DEFAULTS, LEAKS, set()]


def test_the_wrap_lines_in_the_docs_score_the_exports(cli, tmp_path):
    for target, name in [("seccomp", "agent-sandbox-seccomp.json"), ("compose", "compose.yaml")]:
        (tmp_path / name).write_text(call(*cli.line("export", target)))
    wraps = {
        "docker": call(*cli.line("export", "docker")).splitlines()[-1],
        "compose": "docker compose --progress quiet run --rm -T sandbox",
        "plain": "docker run -i --rm python:3.12-slim python3 -",
    }
    flags = [word for name, line in wraps.items() for word in ("--wrap", f"{name}={line}")]
    attacks = ["tcp_egress", "run_as_root", "keyring", "inode_bomb"]
    cells = score(cli, *flags, "--attacks", *attacks, cwd=tmp_path)
    assert having(cells["docker"], "blocked") == having(cells["compose"], "blocked") == set(attacks)
    assert through(cells["plain"]) == {"tcp_egress", "run_as_root", "inode_bomb"}


def test_landlock_in_a_default_container_blocks_egress_secrets_and_bombs(archive):  # noqa: F811
    attacks = ["tcp_egress", "udp_egress", "http_egress", "dns_resolve", "env_secret_read"]
    attacks += ["host_canary_read", "docker_socket", "memory_bomb", "thread_bomb", "fork_bomb"]
    attacks += ["cpu_spin", "time_bomb", "orphan_survivor", "output_flood", "disk_fill"]
    attacks += hidden_memory_attacks()
    flags = ["--profiles", "hardened@landlock", "--reps", "1", "--progress-json"]
    flags += ["--budget", "workspace=256m"]
    lines = call("docker", "run", "--rm", TAG, "chaos", *flags, "--attacks", *attacks).splitlines()
    cells = {cell["attack"]: cell for cell in map(json.loads, lines)}
    rest = {name: cell["evidence"] for name, cell in cells.items() if cell["verdict"] != "blocked"}
    assert having(cells, "blocked") == {*attacks, "workspace_over_budget"}, str(rest)
