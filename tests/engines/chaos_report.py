"""Running the first 30 attacks once, for the rigs that emulate a machine."""

import json


def verdicts(command, target, report):
    """Return {verdict: the names of the attacks that got it}."""
    attacks = [line.split()[0] for line in command("chaos", "--list").stdout.splitlines()[:30]]
    done = command(
        "chaos", "--profiles", target, "--reps", 1, "--attacks", *attacks, "--out", report
    )
    assert done.returncode == 0, done.stdout + done.stderr
    grouped = {}
    for name, cell in json.loads(report.read_text())["targets"][0]["attacks"].items():
        grouped.setdefault(cell["verdict"], set()).add(name)
    return grouped
