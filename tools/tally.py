"""Add up JUnit reports into one line: `tally.py FOLDER [STAGES_THAT_FAILED]`."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main(folder: str, failed_stages: str = "0") -> None:
    counts = Counter(
        outcome(case)
        for report in Path(folder).glob("*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    )
    # A stage can fail without a report: a lint finding, a broken build, a rig that did not start.
    failed = max(counts["failed"], int(failed_stages))
    print(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")


if __name__ == "__main__":
    main(*sys.argv[1:])
