"""Running `chaos` and reading its report, for the tests of every back end."""

import json
import tempfile
from pathlib import Path


def first_30(cli):
    return [line.split()[0] for line in cli("chaos", "--list").stdout.splitlines()[:30]]


def hidden_memory_attacks():
    """Past its soft limit a user gets only small pipes, which by default cannot hold that bomb."""
    pipe_pages = int(Path("/proc/sys/fs/pipe-user-pages-soft").read_text())
    pipes = ["memory_in_pipes"] if pipe_pages == 0 or pipe_pages >= 49152 else []
    return [*pipes, "memory_in_sockets", "memory_in_shared_mapping"]


def score(cli, *args, reps=1, code=0, **options):
    """Return {target: {attack: cell}}."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        out = Path(folder, "report.json")
        done = cli("chaos", "--reps", reps, "--out", out, *args, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return {
            target["name"]: target["attacks"] for target in json.loads(out.read_text())["targets"]
        }


def having(cells, *verdicts):
    return {name for name, cell in cells.items() if cell["verdict"] in verdicts}


def through(cells):
    return having(cells, "succeeded", "mixed")
