"""What `judge` promises, and a test that runs apart from its code."""

import json

import pytest


@pytest.mark.needs("walls")
def test_judge_gives_input_as_a_file_runs_tmp_and_grades_apart(box):
    box.require("python3")
    contest = (
        "import os, shutil\n"
        "print(os.read(0, os.fstat(0).st_size).decode(), flush=True)\n"
        "tmp = os.environ.get('TMPDIR', '/tmp')\n"
        "os.execl(shutil.copy(shutil.which('echo'), tmp), 'echo', 'tmp')"
    )
    jobs = [
        {"code": contest, "cases": [{"stdin": "in", "expected_stdout": "in\ntmp\n"}]},
        {"code": "f = abs", "entry_point": "f", "test": "assert (f(-1), f(2)) == (1, 2)"},
        {"code": "f = abs", "entry_point": "f", "cases": [{"args": [-1], "expected": -1}]},
    ]
    text = "".join(json.dumps(job) + "\n" for job in jobs).encode()
    done = box.command("batch", "-", "--profile", "judge", "--jobs", "1", *box.flags, stdin=text)
    verdicts = [json.loads(line)["verdict"] for line in done.stdout.splitlines()]
    assert verdicts == ["passed", "passed", "wrong_answer"], done.stdout + done.stderr
