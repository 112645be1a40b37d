"""Forks and overlay mounts of 1 GiB in 50,000 files, beside those of nothing."""

import os
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, BUILD, ROOT, Target, command, compare, figure, interleave, ratio

FILES = 50_000
EMPTY, LARGE = "empty", "1 GiB in 50,000 files"


def fill(top: Path) -> None:
    data = os.urandom((1 << 30) // FILES + 1)
    for number in range(FILES):
        folder = top / str(number // 100)
        folder.mkdir(exist_ok=True)
        (folder / str(number)).write_bytes(data)


def report(title: str, targets: dict[str, Target], at_most: float) -> None:
    samples = interleave(targets, rounds=100)
    compare(title, samples, EMPTY)
    figure("Large over empty", ratio(samples, LARGE, EMPTY), "times", at_most=at_most)


def measure(top: Path) -> None:
    os.environ["XDG_DATA_HOME"] = str(top)
    os.environ["AGENT_SANDBOX_LIBRARY"] = str(BUILD / "libagent-sandbox.so")
    sys.path.insert(0, str(ROOT / "python"))
    from agent_sandbox import Box, Sandbox

    trees = {EMPTY: top / "empty", LARGE: top / "large"}
    for tree in trees.values():
        tree.mkdir()
    fill(trees[LARGE])
    roomy = Sandbox(storage="disk", workspace="4g", memory="4g", timeout=600)
    for tree in trees.values():
        with roomy.open(mounts=[f"{tree}:/tree:overlay"]) as box:
            assert box.exec("cp -r /tree/. .").exit_code == 0
            start = time.perf_counter()
            box.snapshot(tree.name)
            figure(f"Taking the {tree.name} snapshot", time.perf_counter() - start, "s")

    def forking(box: Box) -> Target:
        def sample() -> float:
            start = time.perf_counter()
            with box.fork()[0] as fork:
                assert fork.exec(["true"]).exit_code == 0
            return time.perf_counter() - start

        return sample

    with Sandbox().open(snapshot="empty") as empty, Sandbox().open(snapshot="large") as large:
        assert large.exec("find . -type f | wc -l", timeout=600).stdout == f"{FILES}\n"
        report("Fork, run `true`, close", {EMPTY: forking(empty), LARGE: forking(large)}, 2)

    run = [BINARY, "run", "--quiet", "--mount"]
    mounts = {name: command(*run, f"{t}:/t:overlay", "--", "true") for name, t in trees.items()}
    report("`run --mount TREE:/t:overlay -- true`", mounts, 1)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        measure(Path(folder))
