"""The tool that writes docs/matrix.md, and the totals that other pages quote from it."""

import json
import re

import pytest

from helpers import PYTHON, ROOT, Command

matrix = Command(PYTHON, ROOT / "tools/matrix.py")

PAGE = """Before.

| Attack | `old` | `other` |
|---|---|---|
| `first` | **open** | shut |

Between.

| Attack | `old` | `other` |
|---|---|---|
| `later` | not run | n/a |

After.
"""


@pytest.fixture
def page(tmp_path):
    verdicts = {"one": {"later": "succeeded"}, "two": {"first": "blocked", "new": "mixed"}}
    report = {
        "targets": [
            {"name": name, "attacks": {attack: {"verdict": v} for attack, v in cells.items()}}
            for name, cells in verdicts.items()
        ],
        "catalogue": {name: {"first_30": name == "first"} for name in ("first", "later", "new")},
    }
    (tmp_path / "r.json").write_text(json.dumps(report))
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def change(page, *changes):
    return matrix("--page", page, *changes, cwd=page.parent)


def test_cells_are_filled_and_the_rest_is_kept(page):
    done = change(page, "old+=r.json:one")
    assert page.read_text() == PAGE.replace("not run", "**open**")
    assert done.stdout == "old: 1 of 1, and in all 2 of 2\nother: 0 of 1, and in all 0 of 1\n"


def test_columns_are_replaced_and_added(page):
    change(page, "old=r.json:one", "added=r.json:two")
    assert [line for line in page.read_text().splitlines() if line.startswith("| `")] == [
        "| `first` | not run | shut | shut |",
        "| `later` | **open** | n/a | not run |",
        "| `new` | not run | not run | **mixed** |",
    ]


def test_a_real_report_gets_the_totals_that_it_states(page):
    report = ROOT / "tests/released/0.1.0/chaos.json"
    [target] = json.loads(report.read_text())["targets"]
    totals = f"in all {target['succeeded']} of {target['applicable']}\n"
    assert change(page, f"real={report}").stdout.endswith(totals)


@pytest.mark.parametrize(
    ("bad", "words"),
    [("old=r.json", "one, two"), ("typo+=r.json:one", "no column"), ("r.json", "neither")],
)
def test_a_mistake_changes_nothing(page, bad, words):
    done = change(page, "old=r.json:one", bad)
    assert (done.returncode, page.read_text()) == (2, PAGE)
    assert words in done.stderr


def test_the_totals_in_the_docs_are_the_matrixs():
    lines = re.findall(r"(.*): (.*), and in all (.*)", matrix().stdout)
    totals = {column: (first, everything) for column, first, everything in lines}

    boundaries = (ROOT / "docs/boundaries.md").read_text()
    rows = re.findall(r"^\| \[?`(\w+)`[^|]*\| (\d+ of \d+) \| (\d+ of \d+) \|", boundaries, re.M)
    assert len(rows) >= 7
    for column, *quoted in rows:
        assert tuple(quoted) == totals[column], column

    readme = (ROOT / "README.md").read_text()
    names = {"Built-in": "native", "Docker": "docker", "gVisor": "gvisor", "microVM": "microvm"}
    for name, column in names.items():
        assert re.search(rf"^\| {name}[^|]*\| {totals[column][1]}\b", readme, re.M), name
