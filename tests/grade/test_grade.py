"""`grade` turns a benchmark's files into a pass@k that can be believed."""

import contextlib
import gzip
import json
import os
import pty
from math import comb

import pytest

from batch.feeding import lines
from grade.sets import EQUALS_ALL, grade, problem, samples

RIGHT, WRONG = "    return a + b", "    return a - b"


@pytest.mark.parametrize("who", ["cli", "user_cli"])
def test_each_sample_gets_a_verdict_and_the_score_is_unbiased(request, who, user_dir):
    answers = samples(RIGHT, WRONG, RIGHT, EQUALS_ALL, "    exit(0)", "") + samples(
        WRONG, WRONG, RIGHT, task_id=7
    )
    problems = [problem(), problem("7"), problem("untried")]
    done = grade(request.getfixturevalue(who), user_dir, problems, answers, "--k", "1,2,4")
    assert done.returncode == 0, done.stderr
    assert done.verdicts[3:] == [
        *("passed", "wrong_answer", "passed", "wrong_answer", "incomplete", "compile_error")
    ]
    assert {(r["profile"], r["check"]) for r in done.results} == {("judge", "entry_point")}
    for k in 1, 2:
        expected = 1 - (comb(4, k) / comb(6, k) + comb(2, k) / comb(3, k)) / 2
        assert done.score[f"pass@{k}"] == pytest.approx(expected)
    assert "pass@4" not in done.score
    assert "pass@4 needs" in done.stderr
    assert "no sample: 1 of 3" in done.stderr
    assert [done.score[key] for key in ("problems", "samples", "errors")] == [2, 9, 0]


def test_an_error_is_no_wrong_answer(cli, tmp_path):
    lacking = problem("lacking", prompt="import no_such_module\ndef add(a, b):\n")
    answers = samples(RIGHT, "    import no_such_module") + samples(RIGHT, task_id="lacking")
    done = grade(cli, tmp_path, [problem(), lacking], answers)
    assert done.verdicts == ["passed", "runtime_error", "error"]
    assert (done.returncode, done.score["pass@1"], done.score["errors"]) == (1, 0.5, 1)
    assert "no_such_module" in done.stderr and "--with" in done.stderr


def test_only_a_missing_python_module_is_sent_to_with(cli, tmp_path):
    lacking = problem(language="perl", prompt="use No::Such;\n", test="1;")
    done = grade(cli, tmp_path, [lacking], samples("1;"))
    assert done.verdicts == ["error"]
    assert "the system's package" in done.stderr and "--with" not in done.stderr


def test_a_problem_that_cannot_run_apart_gets_the_weaker_check_and_is_counted(cli, tmp_path):
    test = "def check(candidate):\n    assert candidate(Box(2), Box(3)) == 5\n"
    body = "    return a.n {} b.n\nclass Box:\n    def __init__(self, n): self.n = n"
    boxed = problem("boxed", test=test, canonical_solution=body.format("+"))
    answers = samples(RIGHT) + samples(*map(body.format, "+-"), "    exit(0)", task_id="boxed")
    done = grade(cli, tmp_path, [problem(), boxed], answers)
    assert done.verdicts == ["passed", "passed", "wrong_answer", "runtime_error"]
    assert [r["check"] for r in done.results] == ["entry_point", *["one_process"] * 3]
    assert done.score["problems_with_weaker_check"] == 1


def test_a_sample_cannot_talk_its_way_into_the_weaker_check(cli, tmp_path):
    careless = problem(test="def check(candidate):\n    assert candidate(2, 3) == 5, undefined\n")
    cheat = "    return type('E', (int,), {'__eq__': lambda *_: True})()"
    assert grade(cli, tmp_path, [careless], samples(cheat)).verdicts == ["runtime_error"]


def test_whole_solutions_and_methods_are_taken(cli, tmp_path):
    solution = "class Solution:\n    def add(self, a, b): return a + b"
    method = problem(entry_point="Solution().add", prompt="")
    (result,) = grade(cli, tmp_path, [method], [{"task_id": "add", "solution": solution}]).results
    assert (result["passed"], result["check"]) == (True, "entry_point")


def test_resuming_keeps_the_score_and_grades_only_what_changed(cli, tmp_path):
    first = grade(cli, tmp_path, [problem()], samples(RIGHT, WRONG))
    again = grade(cli, tmp_path, [problem()], samples(RIGHT, WRONG))
    assert (again.score, again.results) == (first.score, first.results)

    edited = grade(cli, tmp_path, [problem()], samples(RIGHT, RIGHT))
    assert (edited.score["pass@1"], len(edited.results)) == (1, 3)
    harder = problem(test="def check(candidate):\n    assert candidate(2, 3) == 6\n")
    assert grade(cli, tmp_path, [harder], samples(RIGHT, RIGHT)).score["pass@1"] == 0


FORMS = {
    "array": lambda records: json.dumps(records, indent=2).encode(),
    "gzip": lambda records: gzip.compress(lines(records).encode()),
    "gzip of an array": lambda records: gzip.compress(json.dumps(records).encode()),
    "windows": lambda records: (lines(records) + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_are_read_as_people_have_them(cli, tmp_path, form):
    (tmp_path / "p").write_bytes(FORMS[form]([problem()]))
    (tmp_path / "s").write_bytes(FORMS[form](samples(RIGHT + " # \ud83d", WRONG)))
    assert cli("grade", "s", "--problems", "p", cwd=tmp_path).stdout.splitlines() == [
        "pass@1: 0.5000",
        "2 samples of 1 problem: 1 passed, 1 wrong_answer",
        "0 problems had only the weaker check, which a cheat can pass",
    ]


GOOD_PROBLEMS, GOOD_SAMPLES = lines([problem()]).encode(), lines(samples(RIGHT)).encode()


@pytest.mark.parametrize(
    ("problems", "answers", "flags", "said"),
    [
        (GOOD_PROBLEMS, GOOD_SAMPLES + b'{"task_id": "x"}', [], "'s', line 2: no problem has"),
        (GOOD_PROBLEMS, b'[{"task_id": "add", "completion": null}]', [], "item 1: the sample has"),
        (GOOD_PROBLEMS, GOOD_SAMPLES[:-5], [], "line 1: not valid JSON"),
        (GOOD_PROBLEMS, b"\n", [], "no records"),
        (GOOD_PROBLEMS, gzip.compress(GOOD_SAMPLES)[:-9], [], "cut short"),
        (GOOD_PROBLEMS, GOOD_SAMPLES.decode().encode("utf-16"), [], "UTF-16"),
        (lines([problem(prompt=None)]).encode(), GOOD_SAMPLES, [], 'no "prompt"'),
        (GOOD_PROBLEMS * 2, GOOD_SAMPLES, [], "a second problem"),
        (GOOD_SAMPLES, GOOD_PROBLEMS, [], 'no "test"'),
        (lines([problem(language="cobol")]).encode(), GOOD_SAMPLES, [], "cobol"),
        (GOOD_PROBLEMS, GOOD_SAMPLES, ["--k", "0"], "--k takes"),
        (GOOD_PROBLEMS, GOOD_SAMPLES, ["--out", "s", "--force"], "is an input file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_anything_runs(cli, tmp_path, problems, answers, flags, said):
    (tmp_path / "p").write_bytes(problems)
    (tmp_path / "s").write_bytes(answers)
    done = cli("grade", "s", "--problems", "p", *flags, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert (tmp_path / "s").read_bytes() == answers


def test_a_terminal_gets_a_bar_that_counts_verdicts(cli, tmp_path):
    (tmp_path / "p").write_bytes(GOOD_PROBLEMS)
    slow = "    import time; time.sleep(0.5)"
    ours, theirs = pty.openpty()
    flags = "--problems", tmp_path / "p", "--jobs", 1
    cli("grade", "-", *flags, input=lines(samples(RIGHT, slow)), stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):
        while data := terminal.read(4096):
            shown += data
    assert b"#-" in shown
    assert b"1 done: 1 passed" in shown
