"""A 200-file C build with make -j2: on the host, and under `coding` with its files sent in."""

import subprocess
import tempfile
from pathlib import Path

from harness import BINARY, compare, figure, interleave, ratio, timed

FILES = 200
UNIT = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int order(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
int unit_NUMBER(int count) {
    int *values = calloc(count, sizeof *values), sum = 0;
    for (int i = 0; i < count; i++) values[i] = (i * 7919 + NUMBER) % 101;
    qsort(values, count, sizeof *values, order);
    for (int i = 0; i < count; i++) sum += values[i] * i;
    free(values);
    return sum;
}
"""
MAKEFILE = "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"
BUILD = "make -s -j2 -C project && project/main && rm project/main project/*.o"
HOST = "the host"


def write_project(folder: Path) -> None:
    folder.mkdir()
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "main.c").write_text("int unit_1(int);\nint main(void) { return !unit_1(9); }\n")
    for number in range(1, FILES):
        (folder / f"unit_{number}.c").write_text(UNIT.replace("NUMBER", str(number)))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name, "project"))

        def build(*wrapper: str) -> None:
            subprocess.run([*wrapper, "sh", "-c", BUILD], cwd=name, check=True)

        inside = [BINARY, "run", "--quiet", "--profile", "coding", "--file-in", "project", "--"]
        targets = {HOST: timed(build), "coding": timed(lambda: build(*inside))}
        samples = interleave(targets, rounds=15, warm_up=1)
    compare("Building 200 C files", samples, HOST)
    figure("As long as on the host", ratio(samples, "coding", HOST), "times", at_most=1.05)
