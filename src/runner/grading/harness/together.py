"""The harness that runs the solution and then its test, in one process."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .common import INCOMPLETE, PASSED, Ended, Harness, load
    from .suite import Suite


def main(fields: dict[str, bytes]) -> None:
    harness = Harness(fields)
    load("suite")
    try:
        suite = Suite(harness)  # first, so that a broken test is never the solution's failure
        module = harness.load_solution()
        suite.solution_path = module.__file__ or ""
        outcome = suite.run(module)
    except Ended as ended:
        outcome = ended.args[0]
    harness.report(outcome)
    os.close(harness.report_fd)  # an open descriptor costs a warm start its quick exit
    if outcome not in (PASSED, INCOMPLETE):
        raise SystemExit(1)
