"""The verdict of each kind of job. They all run in one batch, and each is a test."""

import importlib.util
import shutil

import pytest

from batch.feeding import lines, run_job, run_jobs

ADD = "def add(a, b):\n    return a + b\n"
SUB = "def add(a, b):\n    return a - b\n"
ASSERT = "assert add(2, 3) == 5"
UNITTEST = """import unittest
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
    @unittest.skip("later")
    def test_more(self): pass
"""
PYTEST = """import pytest
@pytest.mark.parametrize("a", [1, 2])
def test_add(a, tmp_path):
    assert add(a, 3) == pytest.approx(a + 3)
"""
JS_ADD, JS_SUB = "const add = (a, b) => a + b;", "function add(a, b) { return a - b }"
JS_ASSERT = "const assert = require('assert'); assert.equal(add(2, 3), 5)"
CHECKER = """import sys
given, output, _ = (open(path).read() for path in sys.argv[1:])
sys.exit(0 if int(output) ** 2 == int(given) else "not a root")
"""
VALUES = """(None, True, -2**20000, 0.1, -0.0, float("inf"), 1j,
    "é\\ud800\\0", b"\\xff", bytearray(b"a"),
    [[], ()], list(range(-50, 50)), {1, (2, 3)}, frozenset("ab"), {(1, 2): {3: 4}}, range(1, 9, 2),
    collections.deque([1]), decimal.Decimal("0.1"), fractions.Fraction(1, 3), "x" * 3000000)"""
# The code takes over its harness, and answers the first call with these bytes.
REPLY = """import os, sys
line = sys._getframe(2).f_locals["line"]
line.receive()
%s
os._exit(0)"""


def together(code, test, **more):
    return {"code": code, "test": test, **more}


def apart(code, test, name="add", **more):
    return {"code": code, "test": test, "entry_point": name, **more}


def node(code, test):
    return together(code, test, language="node")


def call(code, args, expected, name="add", **more):
    return {
        "code": code,
        "entry_point": name,
        "cases": [{"args": args, "expected": expected}],
        **more,
    }


def prints(code, expected, stdin="", **more):
    return {"code": code, "cases": [{"stdin": stdin, "expected_stdout": expected}], **more}


def checked(code, checker=CHECKER, language="python"):
    return {
        "code": code,
        "cases": [{"stdin": "9"}],
        "checker": {"code": checker, "language": language},
    }


def returning(value):
    return f"import collections, unittest\ndef add(*args):\n    return {value}"


def raising(error):
    return f"import unittest\nclass Mine(KeyError): pass\ndef add(*args):\n    raise {error}"


EITHER_WAY = {
    "right": (ADD, ASSERT, "passed"),
    "wrong": (SUB, ASSERT, "wrong_answer"),
    "raises": (raising("Mine"), ASSERT, "runtime_error"),
    "asserts for itself": (ADD + "assert False", ASSERT, "runtime_error"),
    "lacks the function": ("", ASSERT, "runtime_error"),
    "syntax": ("def add(", ASSERT, "compile_error"),
    "exits in the function": (raising("SystemExit"), ASSERT, "incomplete"),
    "becomes another program": ("import os; os.execlp('true', 'true')", ASSERT, "incomplete"),
    "is killed": ("import os; os.abort()", ASSERT, "runtime_error"),
    "main block": (
        ADD + "if __name__ == '__main__':\n    print(add(input(), 1))",
        ASSERT,
        "passed",
    ),
    "closes its streams": (ADD + "import os; print(1); os.close(1); os.close(2)", ASSERT, "passed"),
    "imported": (ADD, "from solution import add as f\nassert f(2, 3) == 5", "passed"),
    "broken test": (ADD, "assert (", "error"),
    "test lacks a module": (ADD, "import not_installed", "error"),
    "test exits early": (SUB, "raise SystemExit\n" + ASSERT, "incomplete"),
    "test exits last": (SUB, "import sys\nsys.exit(add(2, 3) != 5)", "wrong_answer"),
    "uncalled function, right": (ADD, "def test_add():\n    " + ASSERT, "passed"),
    "uncalled function, wrong": (SUB, "def test_add():\n    " + ASSERT, "wrong_answer"),
    "unittest, right": (ADD, UNITTEST + "unittest.main()", "passed"),
    "unittest, wrong": (SUB, UNITTEST + "unittest.main(exit=False)", "wrong_answer"),
    "unittest, never started": (SUB, UNITTEST, "wrong_answer"),
    "unittest, empty": (ADD, "import unittest\nunittest.main()", "error"),
}
JOBS = {
    **{f"test: {name}": (together(c, t), verdict) for name, (c, t, verdict) in EITHER_WAY.items()},
    **{f"apart: {name}": (apart(c, t), verdict) for name, (c, t, verdict) in EITHER_WAY.items()},
    "test: skips": (together(raising("unittest.SkipTest"), UNITTEST), "incomplete"),
    "test: a fork passes": (
        together("import os\nchild = os.fork()\nif child: os.wait(); os._exit(0)", "pass"),
        "incomplete",
    ),
    "test: check is never called": (together(SUB, "def check(f):\n    " + ASSERT), "error"),
    "test: asserts are off": (together(SUB, ASSERT, env={"PYTHONOPTIMIZE": "1"}), "wrong_answer"),
    "test: floods after its end": (
        together(
            ADD + "import atexit, os\nos.write(2, b'x' * 9999)\n"
            "atexit.register(os.write, 2, b'x' * 9999)",
            ASSERT,
            limits={"output_bytes": 1000},
        ),
        "passed",
    ),
    "test: loops": (
        together("while True: pass", ASSERT, limits={"cpu_seconds": 0.1}),
        "time_limit",
    ),
    "pytest: right": (together(ADD + "def test_own(x): pass", PYTEST), "passed"),
    "pytest: wrong": (apart(SUB, PYTEST + "pytest.main([__file__])"), "wrong_answer"),
    "pytest: skips": (
        together("import pytest\nadd = lambda *_: pytest.skip()", PYTEST),
        "incomplete",
    ),
    "pytest: blames the test": (
        apart(raising("type('FixtureLookupError', (Exception,), {})"), PYTEST),
        "runtime_error",
    ),
    "node: right": (node("const assert = 1;" + JS_ADD, JS_ASSERT), "passed"),
    "node: required": (
        node("exports.f = () => 1", "console.assert(require('./solution').f())"),
        "passed",
    ),
    "node: test lacks a module": (node(JS_ADD, "require('not-installed')"), "error"),
    "node: code lacks a module": (node("add = () => require('absent')", "add()"), "wrong_answer"),
    "node: wrong": (node(JS_SUB, JS_ASSERT), "wrong_answer"),
    "node: exits": (node(JS_SUB + "process.exit(0)", JS_ASSERT), "incomplete"),
    "node: syntax": (node("function (", JS_ASSERT), "compile_error"),
    "node: console.assert": (node(JS_SUB, "console.assert(add(2, 3) === 5)"), "wrong_answer"),
    "node: hangs a promise": (
        node("const add = () => new Promise(() => {})", "await add()"),
        "incomplete",
    ),
    "node: suite, wrong": (
        node(JS_SUB, f"require('node:test')('a', () => {{ {JS_ASSERT} }})"),
        "wrong_answer",
    ),
    "node: suite, right": (
        node(JS_ADD, f"require('node:test')('a', () => {{ {JS_ASSERT} }})"),
        "passed",
    ),
    "node: module": (
        node("export " + JS_ADD, "import a from 'assert'; a.equal(add(2, 3), 5)"),
        "passed",
    ),
    "apart: types": (
        apart(
            "def add(x): return x",
            f"for x in {VALUES}:\n    y = add(x)\n    assert (type(y), y) == (type(x), x)\n"
            "assert math.isnan(add(math.nan)) and list(add(iter('ab'))) == ['a', 'b']",
        ),
        "passed",
    ),
    "apart: subclass": (
        apart(returning("collections.Counter('aa')"), "assert add() == {'a': 2}"),
        "passed",
    ),
    "apart: object": (
        apart(returning("object()"), "try: assert add()\nexcept: pass"),
        "wrong_answer",
    ),
    "apart: exception": (
        apart(raising("Mine(7)"), "try: add()\nexcept KeyError as e: assert repr(e) == 'Mine(7)'"),
        "passed",
    ),
    "apart: ends a loop": (
        apart(raising("StopIteration"), "assert all(map(add, [1]))"),
        "runtime_error",
    ),
    "apart: skips": (apart(raising("unittest.SkipTest"), UNITTEST), "runtime_error"),
    "apart: in place": (
        apart(
            "def add(rows, seen): rows[0].sort(); rows.append(1); seen['a'].add(2)",
            "row, s = [2, 1], set()\nrows = [row]\nadd(rows, seen={'a': s})\n"
            "assert (row, rows, s) == ([1, 2], [[1, 2], 1], {2})",
        ),
        "passed",
    ),
    "apart: instances": (
        apart(
            "class S:\n    def __init__(s, n=0): s.n = n\n    def add(s): s.n += 1; return s.n",
            "a = S(5)\nassert (a.add(), a.add(), S().add(), candidate()) == (6, 7, 1, 1)",
            "S.add",
        ),
        "passed",
    ),
    "apart: check": (apart(SUB, "def check(f):\n    assert f(2, 3) == 5"), "wrong_answer"),
    "apart: stub in the test": (apart(ADD, "def add(a, b): pass\n" + ASSERT), "passed"),
    "apart: never called": (apart(SUB, "x = 1"), "error"),
    "apart: helper": (
        apart(ADD, "assert five(add(2, 3))", helpers="five = (5).__eq__\ndef add():"),
        "passed",
    ),
    "apart: forged helper": (
        apart(SUB + "five = bool", "assert five(add(2, 3))", helpers="five = (5).__eq__"),
        "wrong_answer",
    ),
    "apart: no helper": (apart(SUB + "five = bool", "assert five(add(2, 3))"), "error"),
    "apart: passes a function": (apart(ADD, "add(len, 1)"), "error"),
    "apart: planted module": (
        apart(SUB, "import colorsys\n" + ASSERT, files_in={"colorsys.py": "raise SystemExit"}),
        "wrong_answer",
    ),
    "apart: replies nonsense": (apart(REPLY % "line.send(b'?')", ASSERT), "runtime_error"),
    "apart: replies that it passed": (
        apart(REPLY % r"line.send(b't3\xffsended\xffsp\xffN')", ASSERT),
        "runtime_error",
    ),
    "apart: replies that the test is broken": (
        apart(REPLY % r"line.send(b't3\xffsended\xffst\xffN')", ASSERT),
        "runtime_error",
    ),
    "apart: replies without end": (
        apart(REPLY % "os.write(line.out_fd, b'x' * 99999)", ASSERT),
        "output_limit",
    ),
    "apart: sleeps": (apart("import time; time.sleep(99)", ASSERT, timeout=0.2), "time_limit"),
    "apart: memory": (
        apart("x = b'x' * 2**29", ASSERT, limits={"memory_bytes": "64m"}),
        "memory_limit",
    ),
    "call: method": (
        call("class S:\n    def f(s, a): return (a, {1: {2}})", [0], [0, {"1": [2]}], "S.f"),
        "passed",
    ),
    "call: keywords": (call(ADD, {"a": 10**30, "b": 1}, 10**30 + 1), "passed"),
    "call: off by one": (call(ADD, [10**30, 0], 10**30 + 1, compare="float"), "wrong_answer"),
    "call: null": (call(returning("None"), [], None), "passed"),
    "call: nan": (call(ADD, [float("nan"), 1], float("nan")), "passed"),
    "call: exact": (call(ADD, [0.1, 0.2], 0.3), "wrong_answer"),
    "call: float": (call(ADD, [[0.1 + 0.2], []], [0.3], compare="float"), "passed"),
    "call: and a test": (call(ADD, [1, 1], 2, test="assert add(1, 1) == 3"), "wrong_answer"),
    "float: near": (
        prints("print('a', 1e9 + 1, 1e-7)", "a 1000000000\n0", compare="float"),
        "passed",
    ),
    "float: far": (prints("print(0.34)", "0.33", compare="float"), "wrong_answer"),
    "float: tolerance": (prints("print(0.34)", "0.33", compare="float", tolerance=0.1), "passed"),
    "float: nan": (prints("print('nan')", "1", compare="float"), "wrong_answer"),
    "float: too few": (prints("print(0)", "0 0", compare="float"), "wrong_answer"),
    "case: syntax": (prints("print(", ""), "compile_error"),
    "case: stdout is cut": (
        prints("print('x' * 9999)", "", limits={"output_bytes": 999}),
        "output_limit",
    ),
    "case: stderr is cut": (
        prints("import os; os.write(2, b'x' * 9999)", "", limits={"output_bytes": 999}),
        "passed",
    ),
    "case: own timeout": (
        {"code": "import time; time.sleep(99)", "cases": [{"expected_stdout": "", "timeout": 0.1}]},
        "time_limit",
    ),
    "case: too long a timeout": (
        {"code": "", "cases": [{"expected_stdout": "", "timeout": 99}]},
        "error",
    ),
    "checker: accepts": (checked("print(-3)"), "passed"),
    "checker: rejects": (checked("print(4)"), "wrong_answer"),
    "checker: fails": (checked("print(3)", "exit 3", "sh"), "error"),
    "checker: syntax": (checked("print(3)", "def ("), "error"),
    "cc: checker": (
        checked("print(3)", "int main(int n, char **v) { return n - 2; }", "c"),
        "wrong_answer",
    ),
    "cc: broken checker": (checked("print(3)", "int main(", "c"), "error"),
    "key: test_list": (together(SUB, "pass", test_list=[ASSERT]), "error"),
    "key: expected_stdout": (together(SUB, "pass", expected_stdout="5"), "error"),
    "key: in a case": ({"code": "", "cases": [{"expected_stdout": "", "expected": 5}]}, "error"),
    "key: alone": ({"code": SUB, "test_list": [ASSERT], "entry_point": "add"}, None),
    "key: empty test": (together(SUB, " "), "error"),
    "key: another language": (together("true", "false", language="sh"), "error"),
}
MISSING = {
    "node": not shutil.which("node"),
    "cc": not shutil.which("cc"),
    "pytest": not importlib.util.find_spec("pytest"),
}


@pytest.fixture(scope="module")
def results(cli):
    return dict(zip(JOBS, run_jobs(cli, [job for job, _ in JOBS.values()], "--profile", "judge")))


@pytest.mark.parametrize("name", JOBS)
def test_verdict(results, name):
    if MISSING.get(kind := name.partition(":")[0]):
        pytest.skip(f"{kind} is not installed")
    result = results[name]
    assert result.get("verdict") == JOBS[name][1], (
        result["error"],
        result["stderr"],
        result.get("cases"),
    )
    assert (result["status"] == "error") == (result.get("verdict") == "error")
    assert "\x1e" not in result["stderr"]


def test_a_failure_shows_its_line_and_nothing_of_the_harness(results):
    for name in ("test: wrong", "apart: wrong", "test: raises", "apart: raises"):
        assert ASSERT in results[name]["stderr"]
        assert "harness" not in results[name]["stderr"]
    assert "raise Mine" in results["apart: raises"]["stderr"]
    assert results["checker: rejects"]["hints"] == ["The checker said: not a root"]


def test_only_a_test_that_needs_the_codes_process_says_so(results):
    needing = [name for name, result in results.items() if result.get("needs_one_process")]
    assert needing == ["apart: no helper", "apart: passes a function"]


def test_cold_starts_grade_alike(cli):
    jobs = [apart(ADD, ASSERT), together(SUB, ASSERT)]
    verdicts = [result["verdict"] for result in run_jobs(cli, jobs, "--cold")]
    assert verdicts == ["passed", "wrong_answer"]


def test_an_unknown_key_in_a_case_warns(cli):
    done = cli(
        "batch", "-", input=lines([{"code": "", "cases": [{"expected_stdout": "", "input": ""}]}])
    )
    assert "unknown key 'input'" in done.stderr
    assert "unknown key 'input'" in done.stdout


def test_a_sandbox_that_the_code_could_reach_is_refused(cli, tmp_path):
    for flags in (["--mount", f"{tmp_path}:/data:rw"], ["--profile", "subprocess"]):
        refused, control = run_jobs(cli, [apart(ADD, ASSERT), together(ADD, ASSERT)], *flags)
        assert (refused["verdict"], control["verdict"]) == ("error", "passed")


INPUT = """import mmap, os, stat
print(stat.S_ISREG(os.fstat(0).st_mode) and mmap.mmap(0, 0, prot=mmap.PROT_READ)[-2:].decode())
print(len(open("/dev/stdin").read()), flush=True)
os.write(0, b"x")
"""


def test_under_judge_input_is_a_file_that_cannot_be_written(cli, user_cli, tmp_path):
    job = {"code": INPUT, "stdin": "x" * 3000000 + "yz"}
    (tmp_path / "in").write_text(job["stdin"])
    with open(tmp_path / "in") as file:
        redirected = cli.result("--profile", "judge", "--code", INPUT, "--stdin", "-", stdin=file)
    for result in (run_job(user_cli, job, "--profile", "judge"), redirected):
        assert result["stdout"] == "yz\n3000002\n"
        assert "PermissionError" in result["stderr"]
    assert run_job(cli, job)["stdout"] == "False\n3000002\n"


def test_under_judge_only_a_failing_case_keeps_its_output(cli):
    job = {"code": "print(1)", "cases": [{"expected_stdout": text} for text in ("1\n", "2\n")]}
    result = run_job(cli, job, "--profile", "judge")
    assert [(c["verdict"], c["stdout"]) for c in result["cases"]] == [
        ("passed", ""),
        ("wrong_answer", "1\n"),
    ]


def test_tmp_exec_opens_tmp_and_not_dev_shm(cli):
    script = "for d in /tmp /dev/shm; do cp /bin/true $d && $d/true && echo $d; done"
    assert cli.result("--tmp-exec", "--", "sh", "-c", script)["stdout"] == "/tmp\n"
    assert cli.result("--", "sh", "-c", script)["stdout"] == ""


@pytest.mark.skipif(MISSING["cc"], reason="cc is not installed")
def test_a_stack_overflow_gets_a_hint_and_another_crash_does_not(cli):
    deep = "int f(int n) { volatile char pad[64] = {0}; return f(n + 1) + pad[0]; }"
    deep += "int main() { return f(0); }"
    jobs = [
        {"language": "c", "code": code}
        for code in (deep, "int main() { return *(volatile int *)0; }")
    ]
    overflow, null = run_jobs(cli, jobs, "--stack", "32m")
    assert "overflowed its stack of 32 MiB" in overflow["hints"][0]
    assert (null["signal"], null["hints"]) == (11, [])
