"""Slots and --fresh agree on real programs, in shuffled order and with bombs among them."""

import json
import random

import pytest

from batch.feeding import run_jobs, without_measurements
from helpers import shared

BOMBS = [
    {"code": "import time\nx = [b'x' * (1 << 20) for _ in range(999)]\ntime.sleep(9)"},
    {"language": "sh", "code": "for n in $(seq 400); do sleep 9 & done 2>/dev/null"},
    {"code": "for n in range(999):\n    open(f'/tmp/{n}', 'wb').write(bytes(1 << 20))"},
    {"code": "import os\nfor n in range(9999):\n    os.mkdir('/dev/shm/%d' % n, 0)"},
    {"code": "while True: pass", "timeout": 0.2},
    {"code": "print('x' * (3 << 20))"},
    {"code": "import os\nos.chmod('.', 0)\nos.chmod('/tmp', 0)\nos.kill(0, 9)"},
    {
        "code": "import socket as s\nl = s.create_server(('127.0.0.1', 8000))\n"
        "c = s.create_connection(('127.0.0.1', 8000))\nl.accept()[0].close()"
    },
]
LANGUAGES = {".py": "python", ".sh": "bash", ".js": "node", ".c": "c", ".cpp": "cpp"}


def workloads():
    paths = sorted(shared("workloads").glob("*.jsonl"))
    return [
        {"code": json.loads(line)["code"]} for p in paths for line in p.read_bytes().splitlines()
    ]


def cases(group):
    paths = sorted(path for path in shared(f"cases/{group}").iterdir() if path.suffix != ".out")
    return [{"language": LANGUAGES[path.suffix], "code": path.read_text()} for path in paths]


@pytest.mark.parametrize("who", ["cli", pytest.param("user_cli", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("profile", ["hardened", pytest.param("agent", marks=pytest.mark.thorough)])
def test_slots_and_fresh_sandboxes_agree(request, who, profile):
    cli = request.getfixturevalue(who)
    programs = workloads() + cases("small") if profile == "hardened" else cases("tools")
    jobs = programs + BOMBS * (3 if profile == "hardened" else 1)
    seed = random.randrange(1 << 32)
    random.Random(seed).shuffle(jobs)
    # String hashes order sets, and are otherwise drawn anew by each cold start.
    flags = ["--profile", profile, "--timeout", 120, "--env", "PYTHONHASHSEED=0"]
    slots, fresh = run_jobs(cli, jobs, *flags), run_jobs(cli, jobs, *flags, "--fresh")

    def outcome(job, result):
        # Where a bomb is stopped depends on when a watchdog looks.
        return result["status"] if job in BOMBS else without_measurements(result)

    different = [
        (job, one, other)
        for job, one, other in zip(jobs, slots, fresh)
        if outcome(job, one) != outcome(job, other)
    ]
    assert different == [], f"shuffled with seed {seed}"
    assert sum("reused" in result for result in slots) > len(jobs) / 2
    assert not any("reused" in result for result in fresh)
