"""A job with `cases` runs once for each, and its output is compared outside."""

import shutil

import pytest

from batch.feeding import run_job, run_jobs

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


def cases(*pairs):
    return [{"stdin": given, "expected_stdout": expected} for given, expected in pairs]


def verdicts(result):
    return [case["passed"] for case in result["cases"]]


DOUBLE = {
    "code": "print(int(input()) * 2)",
    "cases": cases(("1", "2\n"), ("2", "5\n"), ("3", "6\n")),
}


def test_each_case_has_its_result_and_the_matches_are_counted(cli):
    result = run_job(cli, {**DOUBLE, "meta": "m"})
    assert (result["status"], result["passed"], result["meta"]) == ("ok", 2, "m")
    assert [case["stdout"] for case in result["cases"]] == ["2\n", "4\n", "6\n"]
    assert verdicts(result) == [True, False, True]


def test_stop_on_fail_runs_no_further_case(cli):
    assert verdicts(run_job(cli, {**DOUBLE, "stop_on_fail": True})) == [True, False]


def test_the_three_comparisons(cli):
    answers = cases(*[("", text) for text in ("1 2\n3\n", "1 2 \r\n3", "1\t2 3", "1 23", "1 2")])
    job = {"code": "print('1 2\\n3')", "cases": answers}
    results = run_jobs(cli, [{**job, "compare": how} for how in ("exact", "trim", "tokens")])
    assert [verdicts(result) for result in results] == [
        [True, False, False, False, False],
        [True, True, False, False, False],
        [True, True, True, False, False],
    ]


def test_the_right_output_from_a_program_that_fails_does_not_pass(cli):
    code = "print('yes')\nexit(int(input()))"
    result = run_job(cli, {"code": code, "cases": cases(*[(n, "yes\n") for n in "0340"])})
    assert verdicts(result) == [True, False, False, True]
    assert (result["status"], result["exit_code"]) == ("exited", 3)


def test_truncated_output_does_not_pass_even_when_the_answer_holds_the_marker(cli):
    job = {"code": "print('x' * 5000)", "limits": {"output_bytes": 1024}}
    kept = run_job(cli, job)["stdout"]
    assert run_job(cli, {**job, "cases": cases(("", kept))})["passed"] == 0


def test_no_case_sees_what_another_left(cli):
    code = "import os\nprint(os.path.exists('mark'))\nopen('mark', 'w').close()"
    assert run_job(cli, {"code": code, "cases": cases(*[("", "False\n")] * 3)})["passed"] == 3


SEARCH = """
import ctypes, os, sys
given = sys.stdin.read()
def holds(data):
    at = data.find(b"needle-")
    while at >= 0 and data[at + 7:at + 10] != b"%d" % (100 + 23):
        at = data.find(b"needle-", at + 1)
    return at >= 0
found = any(holds(open(name, "rb").read()) for name in os.listdir())
for span, mode in [line.split()[:2] for line in open("/proc/self/maps")]:
    start, end = (int(word, 16) for word in span.split("-"))
    if mode.startswith("rw"):
        found = found or holds(ctypes.string_at(start, end - start))
print(found)
"""


def test_the_program_holds_no_copy_of_the_answer_or_of_an_earlier_input(cli):
    job = {"code": SEARCH, "cases": cases(("needle-123", ""), ("", "needle-123"))}
    control, guarded = run_job(cli, job)["cases"]
    assert (control["stdout"], guarded["stdout"]) == ("True\n", "False\n")


@needs_cc
def test_a_compiled_job_is_built_once(cli):
    # The linker gives each build a random id, which the program prints with the rest of itself.
    code = '#include <stdlib.h>\nint main(void) { return system("cksum < /proc/$PPID/exe"); }'
    job = {"language": "c", "code": code, "cases": cases(("", ""), ("", ""))}
    results = run_jobs(cli, [job, job], "--compile-flags", "-Wl,--build-id=uuid")
    sums = [{case["stdout"] for case in result["cases"]} for result in results]
    assert [len(of_one_job) for of_one_job in sums] == [1, 1]
    assert sums[0] != sums[1]


@needs_cc
def test_a_compile_error_runs_no_case(cli):
    result = run_job(cli, {"language": "c", "code": "int main( {", "cases": cases(("", ""))})
    assert (result["status"], result["cases"], result["passed"]) == ("compile_error", [], 0)
    assert "error" in result["stderr"]
