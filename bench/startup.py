"""The whole of one `run`, from exec to exit, with every protection on.

bubblewrap gets the same system folders and namespaces, but sets no limit and no filter.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import (
    BINARY,
    PYTHON,
    command,
    compare,
    descendants,
    figure,
    interleave,
    kibibytes,
    ratio,
)

ROUNDS = 300


def bwrap(*argv: str) -> list[str]:
    line = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
    for folder in filter(os.path.lexists, ("/bin", "/sbin", "/lib", "/lib64")):
        if os.path.islink(folder):
            line += ["--symlink", os.readlink(folder), folder]
        else:
            line += ["--ro-bind", folder, folder]
    scratch = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/work"]
    return [*line, *scratch, "--chdir", "/work", *argv]


def helpers_mib(argv: list[str]) -> list[float]:
    """The peak resident size of each process around a waiting shell, outermost first."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"up\n"
        helpers = [process.pid, *descendants(process.pid)[:-1]]
        return [kibibytes(f"/proc/{pid}/status", "VmHWM") / 1024 for pid in helpers]


def overlays(run: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(50_000):
            path = Path(folder, "full", str(number // 100), str(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        Path(folder, "empty").mkdir()
        starts = {
            name: command(*run, "--mount", f"{folder}/{name}:/work:overlay", "--", "/bin/true")
            for name in ("full", "empty")
        }
        samples = interleave(starts, ROUNDS // 3)
    compare("/bin/true on an overlay", samples, "empty")
    figure("50,000 files over none", ratio(samples, "full", "empty"), "times", at_most=1.05)


def main() -> None:
    result = json.loads(subprocess.check_output([BINARY, "run", "--json", "--", "true"]))
    print(f"\nMemory is limited by {result['enforced']['memory']}.")

    run = [BINARY, "run", "--quiet"]
    true = {"run": command(*run, "--", "/bin/true"), "bwrap": command(*bwrap("/bin/true"))}
    samples = interleave(true, ROUNDS)
    compare("/bin/true", samples, "bwrap")
    figure("run over bwrap", ratio(samples, "run", "bwrap"), "times", at_most=1.0)

    overlays(run)

    python = {
        "run": command(*run, "--code", "print(1)"),
        "bwrap": command(*bwrap(PYTHON, "-c", "print(1)")),
        "bare": command(PYTHON, "-c", "print(1)"),
    }
    samples = interleave(python, ROUNDS)
    compare("print(1)", samples, "bare")
    figure("run over bare python3", ratio(samples, "run", "bare"), "times", at_most=1.15)

    waiting = ["sh", "-c", "echo up; read line"]
    ours = helpers_mib([*run, "-i", "--", *waiting])
    figure("Supervisor, peak resident", ours[0], "MiB", at_most=4)
    figure("With its launcher and guest", sum(ours), "MiB")
    figure("bubblewrap's processes", sum(helpers_mib(bwrap(*waiting))), "MiB")
