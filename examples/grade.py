#!/usr/bin/env python3
"""Grade a file of programs that check themselves, each in a fresh hardened sandbox.

Usage: grade.py JOBS.jsonl [flags of agent-sandbox batch]

Each line is {"id": ..., "code": ...}, and a program passes when it exits 0. HumanEval and MBPP
take this form once each prompt, solution and test are joined.
"""

import json
import subprocess
import sys
from typing import Any


def reason(result: dict[str, Any]) -> str:
    """Why it failed. The program wrote its own stderr, so repr() keeps that off the terminal."""
    if result["status"] != "exited":
        return str(result["status"])
    last_line = result["stderr"].strip().rpartition("\n")[2]
    return f"exit {result['exit_code']} {last_line[:100]!r}"


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    passed = graded = 0
    with subprocess.Popen(["agent-sandbox", "batch", *arguments], stdout=subprocess.PIPE) as batch:
        for result in map(json.loads, batch.stdout or ()):
            # The sandbox's failure is not the program's, so it must not count against the score.
            if result["status"] == "error":
                print(f"{result['id']}: not graded: {result['error']}")
                continue
            graded += 1
            if result["status"] == "ok":
                passed += 1
            else:
                print(f"{result['id']}: {reason(result)}")
    print(f"{passed} of {graded} passed")
    return batch.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
