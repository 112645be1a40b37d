"""On a host whose programs and settings are all links into /nix/store."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import BINARY, UNPRIVILEGED_ID, Command, needs_root

pytestmark = needs_root

SETTINGS = ["/etc/os-release", "/etc/ssl/certs/ca-certificates.crt", "/etc/static/bashrc"]
SECRETS = ["/etc/nixos/configuration.nix", "/etc/token", "/run/secrets/token"]


@pytest.fixture
def nixos(user_dir):
    """Makes a Command for that host, given the words that go before the binary."""
    binary = shutil.copy(BINARY, user_dir)
    return lambda *words: Command(Path(__file__).with_name("as-nixos"), user_dir, *words, binary)


@pytest.mark.parametrize("backend", ["native", "landlock"])
@pytest.mark.parametrize("uid", [0, UNPRIVILEGED_ID])
def test_programs_and_settings_are_there_and_secrets_are_not(cli, nixos, backend, uid):
    if refusal := cli.result("--backend", backend, "--", "true").get("error"):
        pytest.skip(refusal)
    command = nixos("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
    program = ["--", "sh", "-c", 'python3 -c "print(2 + 2)"; cat "$@"', "sh", *SETTINGS, *SECRETS]
    inside = command.result("--backend", backend, *program)["stdout"].splitlines()
    assert inside[0] == "4"
    assert [line.split()[0] for line in inside[1:]] == ["generated"] * len(SETTINGS)

    control = command.result("--profile", "subprocess", "--", "cat", *SECRETS)
    assert control["stdout"] == "secret\n" * len(SECRETS)


def test_doctor_finds_the_languages(nixos):
    checks = {c["name"]: c for c in json.loads(nixos()("doctor", "--json").stdout)["checks"]}
    assert checks["native"]["status"] == "ok"
    assert "python" in checks["languages"]["detail"]


def test_a_batch_starts_warm(nixos):
    jobs = '{"code": "print(1)"}\n' * 3
    done = nixos()("batch", "--jobs", 1, "-", input=jobs)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["stdout"] for result in results] == ["1\n"] * 3
    assert results[-1]["reused"]


def test_chaos_finds_a_python_for_its_controls(nixos):
    done = nixos()("chaos", "--profiles", "hardened", "--reps", 1, "--attacks", "env_secret_read")
    assert done.returncode == 0, done.stderr
    assert ["env_secret_read", "blocked"] in [line.split()[:2] for line in done.stdout.splitlines()]
