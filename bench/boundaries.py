"""Each back end's start and memory under `hardened`, beside `native`'s. It runs as root.

The start is a whole `run --code 'print(1)'`. The memory is what each of several waiting shells adds
to the machine: the PSS of every process, an engine's included, and the kernel's own.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from harness import BINARY, command, compare, figure, interleave, kibibytes, run_in_rigs

RIGS = {
    "docker": ["landlock", "gvisor", "docker", "podman"],
    "microvm": ["microvm"],
    "kubernetes": ["kubernetes"],
}
KERNEL_MEMORY = ("SUnreclaim", "KernelStack", "PageTables", "Percpu")


def run(backend: str, *args: str) -> list[str]:
    image = ["--image", os.environ["ASB_TEST_IMAGE"]] if backend == "kubernetes" else []
    return [BINARY, "run", "--quiet", "--timeout", "300", "--backend", backend, *image, *args]


def used_mib() -> float:
    time.sleep(2)  # for what has ended to be freed
    total = kibibytes("/proc/meminfo", *KERNEL_MEMORY)
    for path in Path("/proc").glob("[0-9]*/smaps_rollup"):
        with contextlib.suppress(OSError):
            total += kibibytes(str(path), "Pss")
    return total / 1024


def memory_mib(backend: str) -> float:
    count = 64 if backend in ("native", "landlock") else 6
    share = ["--cpus", "0.1"] if backend == "kubernetes" else []  # so that they fit on one node
    argv = run(backend, *share, "-i", "--", "sh", "-c", "echo up; read line")
    before = used_mib()
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            shell = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(shell)
            assert shell.stdout and shell.stdout.readline() == b"up\n"
        after = used_mib()
    return (after - before) / count


def measure(backends: list[str]) -> None:
    targets = {name: command(*run(name, "--code", "print(1)")) for name in ["native", *backends]}
    compare("print(1)", interleave(targets, rounds=9, warm_up=1), "native")
    for name in targets:
        figure(f"Memory of one {name} sandbox", memory_mib(name), "MiB")


def main() -> None:
    run_in_rigs(__file__, RIGS)


if __name__ == "__main__":
    measure(sys.argv[1:])
