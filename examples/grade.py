#!/usr/bin/env python3
"""Grade a file of jobs with `batch`, each in a clean sandbox.

Usage: grade.py JOBS.jsonl [flags of agent-sandbox batch]

Each line is {"id": ..., "code": ...} with a "test" or "cases", and passes when its verdict says so.
A job with neither is not graded: any program can exit with 0. For a benchmark's own files, use
`agent-sandbox grade`.
"""

import json
import subprocess
import sys
from typing import Any


def reason(result: dict[str, Any]) -> str:
    """Why it failed. The program wrote its own stderr, so repr() keeps that off the terminal."""
    last_line = result["stderr"].strip().rpartition("\n")[2]
    return f"{result['verdict']} {last_line[:100]!r}" if last_line else str(result["verdict"])


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    passed = graded = 0
    with subprocess.Popen(["agent-sandbox", "batch", *arguments], stdout=subprocess.PIPE) as batch:
        for result in map(json.loads, batch.stdout or ()):
            # The sandbox's failure is not the program's, so it must not count against the score.
            if result.get("verdict", "error") == "error":
                print(f"{result['id']}: not graded: {result['error'] or 'it has no test or cases'}")
                continue
            graded += 1
            if result["verdict"] == "passed":
                passed += 1
            else:
                print(f"{result['id']}: {reason(result)}")
    print(f"{passed} of {graded} passed")
    return batch.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
