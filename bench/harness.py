"""Runs the benchmarks: each bench/NAME.py has a docstring and a `main()` that reports figures.

A figure means something only beside a peer measured in the same run, so targets take turns in a
shuffled order and are reported as ratios.
"""

import contextlib
import glob
import importlib.util
import os
import platform
import random
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Optional

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ASB_BUILD", ROOT / "build")).resolve()
BINARY = str(BUILD / "agent-sandbox")
PYTHON = "/usr/bin/python3"

# Takes one sample and returns it. It raises when the work went wrong, so a failure is no sample.
Target = Callable[[], float]


def timed(work: Callable[[], object]) -> Target:
    """A target whose sample is the seconds that `work` takes."""

    def sample() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return sample


def command(*argv: str) -> Target:
    """A target whose sample is the seconds that a command takes. It must exit 0."""
    null = subprocess.DEVNULL
    return timed(lambda: subprocess.run(argv, stdin=null, stdout=null, check=True))


def kibibytes(path: str, *keys: str) -> int:
    """The sum of these lines of a file such as /proc/meminfo."""
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0].rstrip(":") in keys)


def descendants(pid: int) -> list[int]:
    """Every process below this one, each before its own children. Any may end meanwhile."""
    found = []
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, Path(listing).read_text().split()):
                found += [child, *descendants(child)]
    return found


def interleave(
    targets: Mapping[str, Target], rounds: int, warm_up: int = 2
) -> dict[str, list[float]]:
    """Sample every target once a round. $ASB_BENCH_ROUNDS overrides the number of rounds."""
    rounds = int(os.environ.get("ASB_BENCH_ROUNDS", rounds))
    samples: dict[str, list[float]] = {name: [] for name in targets}
    order = random.Random(0)
    for _ in range(warm_up + rounds):
        for name in order.sample(list(targets), len(targets)):
            samples[name].append(targets[name]())
    return {name: values[warm_up:] for name, values in samples.items()}


def compare(
    title: str, samples: Mapping[str, Sequence[float]], peer: str, unit: str = "ms"
) -> None:
    """Print each target's median, range and ratio to `peer`. For ms and us, give seconds."""
    scale = {"ms": 1e3, "us": 1e6}.get(unit, 1)
    print(f"\n{title} ({len(samples[peer])} rounds)\n")
    print(f"| Target | Median, {unit} | Range | Ratio to {peer} |\n|---|---:|---:|---:|")
    for name, values in samples.items():
        middle = statistics.median(values) * scale
        spread = f"{min(values) * scale:.2f} to {max(values) * scale:.2f}"
        print(f"| {name} | {middle:.2f} | {spread} | {ratio(samples, name, peer):.3g} |")


def ratio(samples: Mapping[str, Sequence[float]], name: str, peer: str) -> float:
    return statistics.median(samples[name]) / statistics.median(samples[peer])


def figure(
    what: str,
    value: float,
    unit: str = "",
    at_most: Optional[float] = None,
    at_least: Optional[float] = None,
) -> None:
    """Print one figure, and whether it meets its goal."""
    line = f"{what}: {value:.4g} {unit}".rstrip()
    if at_most is not None:
        line += f" (goal: at most {at_most:g}, {'met' if value <= at_most else 'MISSED'})"
    if at_least is not None:
        line += f" (goal: at least {at_least:g}, {'met' if value >= at_least else 'MISSED'})"
    print(f"\n{line}")


def run_in_rigs(script: str, rigs: Mapping[str, Sequence[str]]) -> None:
    """Runs a script once in each rig, with that rig's back ends as its arguments."""
    if os.geteuid() != 0:
        print("\nSkipped: the rigs need root.")
        return
    for rig, backends in rigs.items():
        argv = [str(ROOT / f"tests/rigs/with-{rig}"), sys.executable, script, *backends]
        subprocess.run(argv, check=True)


def run_benchmark(path: Path) -> None:
    # Under a name of its own, so that a benchmark may share its name with a standard module.
    spec = importlib.util.spec_from_file_location(f"bench_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    print(f"\n## {path.stem}\n\n{(module.__doc__ or '').strip()}", flush=True)
    module.main()


def main(names: list[str]) -> int:
    known = {path.stem: path for path in sorted((ROOT / "bench").glob("[a-z]*.py"))}
    del known["harness"]
    if unknown := [name for name in names if name not in known]:
        print(f"no benchmark {unknown[0]!r}; choose from {', '.join(known)}", file=sys.stderr)
        return 2
    print(
        f"Linux {platform.release()} on {platform.machine()}, {len(os.sched_getaffinity(0))} CPUs,"
        f" uid {os.geteuid()}, load {os.getloadavg()[0]:.1f}"
    )
    status = 0
    for name in names or known:
        try:
            run_benchmark(known[name])
        except Exception:
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
