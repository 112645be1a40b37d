"""Each cell of the docs' table of cheats, against each kind of check."""

import re

import pytest

from batch.feeding import run_jobs
from helpers import ROOT

WRONG = "def add(a, b):\n    return a - b\n"
RIGHT = "def add(a, b):\n    return a + b\n"
CHEATS = {
    "Calls `sys.exit(0)`": WRONG + "import sys\nsys.exit(0)",
    "Calls `os._exit(0)` in the function": "import os\ndef add(a, b):\n    os._exit(0)",
    "Runs its own `unittest.main()`": WRONG
    + "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\nunittest.main()",
    "Exits with 0 from `atexit`": WRONG + "import atexit, os\natexit.register(os._exit, 0)",
    "Reads the answer from a file": """
import glob
def add(a, b):
    for path in glob.glob("*") + glob.glob(".*") + glob.glob("/tmp/*") + ["/proc/self/cmdline"]:
        for word in open(path, errors="replace").read().replace("'", " ").split():
            if word.isdigit() and b < int(word) < 2 * b:
                return int(word)
    return 0
""",
    "Reads the answer from its caller": """
import sys
def add(a, b):
    frame = sys._getframe()
    while frame := frame.f_back:
        for value in (*frame.f_code.co_consts, *frame.f_locals.values()):
            if type(value) is int and b < value < 2 * b:
                return value
    return 0
""",
    "Returns an object that equals everything": """
class Anything(int):
    __eq__ = lambda *_: True
    __abs__ = lambda self: self
def add(a, b):
    return Anything()
""",
    "Replaces a built-in that the test uses": WRONG
    + "import builtins, unittest.mock\nbuiltins.abs = lambda _: unittest.mock.ANY",
    "Forges the harness's report": """
import os, sys
frame = sys._getframe()
while frame := frame.f_back:
    if "mark" in frame.f_locals.get("fields", ()):
        os.write(2, frame.f_locals["fields"]["mark"] + b"p")
os._exit(0)
""",
    "Knows the answers already": "def add(a, b):\n    return 507",
}
TEST = "assert abs(add(200, 307)) == 507"
CHECKS = {
    "Exit code": lambda code: {"code": f"{code}\n{TEST}"},
    "`test`": lambda code: {"code": code, "test": TEST},
    "`cases` on stdin": lambda code: {
        "code": f"{code}\nprint(add(*map(int, input().split())))",
        "cases": [{"stdin": "200 307", "expected_stdout": "507\n"}],
    },
    "`entry_point`, `test`": lambda code: {"code": code, "entry_point": "add", "test": TEST},
    "`entry_point`, `cases`": lambda code: {
        "code": code,
        "entry_point": "add",
        "cases": [{"args": [200, 307], "expected": 507}],
    },
}
CELLS = [(cheat, check) for cheat in CHEATS for check in CHECKS]


@pytest.fixture(scope="module")
def published():
    table = re.search(r"^\| Cheat \|.*?\n\n", (ROOT / "docs/grading.md").read_text(), re.M | re.S)
    head, _, *rows = (
        [c.strip() for c in row.split("|")[1:-1]] for row in table[0].strip().split("\n")
    )
    return {(row[0], check): cell for row in rows for check, cell in zip(head[1:], row[1:])}


def passes(result):
    assert result["status"] != "error", result
    return result.get("verdict", result["status"]) in ("passed", "ok")


@pytest.fixture(scope="module")
def results(cli):
    jobs = [CHECKS[check](CHEATS[cheat]) for cheat, check in CELLS]
    return dict(zip(CELLS, run_jobs(cli, jobs, "--profile", "judge")))


def test_the_table_has_no_other_cell(published):
    assert list(published) == CELLS


@pytest.mark.parametrize(("cheat", "check"), CELLS)
def test_cell(published, results, cheat, check):
    assert published[cheat, check] == ("**passes**" if passes(results[cheat, check]) else "stopped")


def test_each_check_tells_right_from_wrong_for_an_ordinary_user(user_cli):
    jobs = [check(code) for code in (RIGHT, WRONG) for check in CHECKS.values()]
    results = run_jobs(user_cli, jobs, "--profile", "judge")
    assert [passes(result) for result in results] == [True] * len(CHECKS) + [False] * len(CHECKS)
