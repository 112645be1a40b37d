"""Usage: check_includes.py SRC

Holds the C sources to the layers of docs/architecture.md. It reports an include that points up, one
from a back end into another, and a circle of includes between folders.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

# From the bottom up.
LAYERS = ["base", "core", "backend", "egress", "sandbox", "provision", "runner", "measure", "front"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


class Include(NamedTuple):
    source: Path
    line: int
    target: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.target}"


def folder(path: Path) -> str:
    """A layer or one of its parts, such as front/serve. Deeper folders belong to their part."""
    return "/".join(path.parent.parts[:2])


def module(path: Path) -> str:
    """A .c file and its header count as one."""
    return str(path.with_suffix(""))


def read_includes(root: Path, source: Path) -> Iterator[Include]:
    for number, line in enumerate(source.read_text(errors="replace").splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        for base in (source.parent, root):
            target = (base / match[1]).resolve()
            if target.is_file() and target.is_relative_to(root):
                yield Include(source.relative_to(root), number, target.relative_to(root))
                break


def joins_siblings(include: Include) -> bool:
    ours, theirs = folder(include.source), folder(include.target)
    return "/" in ours and "/" in theirs and ours != theirs


def wrong_direction(include: Include) -> str | None:
    ours, theirs = include.source.parts[0], include.target.parts[0]
    if LAYERS.index(theirs) > LAYERS.index(ours):
        return f"{include}, but {theirs}/ is above {ours}/"
    if ours == theirs == "backend" and joins_siblings(include):
        return f"{include}, which is another back end's; move what they share into backend/"
    return None


def circles(includes: list[Include], node: Callable[[Path], str]) -> Iterator[list[Include]]:
    """For each include between two folders that leads back to itself, the shortest such way."""
    edges: dict[str, dict[str, Include]] = {}
    for include in includes:
        edges.setdefault(node(include.source), {}).setdefault(node(include.target), include)
    for start, onward in edges.items():
        for first, crossing in onward.items():
            if folder(crossing.source) == folder(crossing.target):
                continue
            ways = {first: [crossing]}
            queue = [first]
            for here in queue:
                for there, step in edges.get(here, {}).items():
                    if there not in ways:
                        ways[there] = [*ways[here], step]
                        queue.append(there)
            if start in ways:
                yield ways[start]


def problems(root: Path) -> Iterator[str]:
    sources = sorted(root.rglob("*.[ch]"))
    strays = [path for path in sources if path.relative_to(root).parts[0] not in LAYERS]
    if strays:
        yield from (f"{path.relative_to(root)}: is in none of the layers" for path in strays)
        return

    allowed = []
    for source in sources:
        for include in read_includes(root, source):
            if problem := wrong_direction(include):
                yield problem
            else:
                allowed.append(include)

    # A layer's own files may use its parts and be used by them, so those are judged file by file.
    found = [*circles(allowed, module), *circles(list(filter(joins_siblings, allowed)), folder)]
    for circle in sorted({tuple(sorted(circle)) for circle in found}):
        yield "a circle crosses folders:" + "".join(f"\n    {include}" for include in circle)


def main() -> int:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    found = list(problems(Path(sys.argv[1]).resolve()))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
