"""What `run` adds to an engine, and what each engine costs. It runs in the Docker rig, as root."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BINARY, ROOT, command, compare, figure, interleave, ratio

PROGRAM = ["python3", "-c", "pass"]
PLAIN = "docker run --rm, the same flags"
OURS = "run --backend docker"
NATIVE = "run --backend native"


def export(*args: str) -> str:
    return subprocess.run(
        [BINARY, "export", *args], check=True, capture_output=True
    ).stdout.decode()


def measure(folder: Path) -> None:
    seccomp = folder / "seccomp.json"
    seccomp.write_text(export("seccomp"))
    line = export("docker", "--", *PROGRAM).splitlines()[-1]
    plain = shlex.split(line.replace("agent-sandbox-seccomp.json", str(seccomp)))

    def run(*flags: str) -> list[str]:
        return [BINARY, "run", "--quiet", *flags, "--", *PROGRAM]

    targets = {
        PLAIN: plain,
        "docker run --rm, Docker's defaults": [
            "docker",
            "run",
            "--rm",
            "python:3.12-slim",
            *PROGRAM,
        ],
        OURS: run("--backend", "docker"),
        "run --backend docker --runtime runsc": run("--backend", "docker", "--runtime", "runsc"),
        NATIVE: run("--backend", "native"),
    }
    samples = interleave({name: command(*argv) for name, argv in targets.items()}, rounds=20)
    compare("An empty Python program under `hardened`", samples, PLAIN)
    figure(f"{OURS} over {PLAIN}", ratio(samples, OURS, PLAIN), "times", at_most=1.25)
    figure(f"{PLAIN} over {NATIVE}", ratio(samples, PLAIN, NATIVE), "times", at_least=10)


def main() -> None:
    if "ASB_TOOL_ROOT" in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
    elif os.geteuid() == 0:
        subprocess.run([ROOT / "tests/rigs/with-docker", sys.executable, __file__], check=True)
    else:
        print("\nSkipped: the rig needs root.")


if __name__ == "__main__":
    main()
