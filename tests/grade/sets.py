"""Problems and samples for `grade`, and a way to run it on them."""

import json

from batch.feeding import lines, parse

EQUALS_ALL = "    return type('E', (), {'__eq__': lambda *_: True})()"


def problem(task_id="add", **more):
    return {
        "task_id": task_id,
        "prompt": "def add(a, b):\n",
        "entry_point": "add",
        "canonical_solution": "    return a + b",
        "test": "def check(candidate):\n    assert candidate(2, 3) == 5\n",
        **more,
    }


def samples(*completions, task_id="add"):
    return [{"task_id": task_id, "completion": completion} for completion in completions]


def grade(cli, folder, problems, answers, *flags):
    """The finished command, with its `score`, and its `results` in the order of each problem's."""
    (folder / "problems").write_text(lines(problems))
    out = folder / "results"
    flags = "--problems", folder / "problems", "--out", out, "--resume", "--json", *flags
    done = cli("grade", "-", *flags, input=lines(answers))
    done.score = json.loads(done.stdout or "null")
    results = parse(out.read_text()) if out.exists() else []
    done.results = sorted(results, key=lambda r: (str(r["task_id"]), r["meta"]["sample"]))
    done.verdicts = [result["verdict"] for result in done.results]
    return done
