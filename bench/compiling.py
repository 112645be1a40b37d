"""A contest program that includes <bits/stdc++.h>: compiled and run bare, and as a `judge` job."""

import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from harness import BINARY, compare, figure, interleave, ratio, timed

SOURCE = """#include <bits/stdc++.h>
using namespace std;
int main() {
    int n;
    cin >> n;
    vector<long long> values(n);
    for (auto &value : values) cin >> value;
    sort(values.begin(), values.end());
    map<long long, int> count;
    for (auto value : values) count[value]++;
    cout << values.back() << " " << count.size() << endl;
}
"""
BARE = "g++ -O2 and a run"


def answers(*argv: str) -> None:
    done = subprocess.run(argv, input="4\n3 9 3 1\n", capture_output=True, text=True, check=True)
    if done.stdout != "9 3\n":
        raise RuntimeError(f"{argv[0]} printed {done.stdout!r}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_CACHE_HOME=name):
        source, program = f"{name}/main.cpp", f"{name}/main"
        Path(source).write_text(SOURCE)

        def bare() -> None:
            subprocess.run(["/usr/bin/g++", "-O2", "-o", program, source], check=True)
            answers(program)

        job = timed(lambda: answers(BINARY, "run", "--profile", "judge", "-i", "--file", source))
        first = job()
        samples = interleave({BARE: timed(bare), "judge": job}, rounds=10, warm_up=1)
    compare("Compiling and running", samples, BARE)
    figure("The first job, which fills the cache", first, "s")
    figure("As fast as bare", 1 / ratio(samples, "judge", BARE), "times", at_least=2)
