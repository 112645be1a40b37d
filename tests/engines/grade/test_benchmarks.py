"""`grade` on the public benchmarks, and on problems in each language of MBXP that it takes."""

import ast
import re
import shutil

import pytest

from batch.feeding import parse
from grade.sets import EQUALS_ALL, grade, samples
from helpers import shared


def split(job):
    """A program that was joined from a problem and a sample, as those two again."""
    code, name = re.fullmatch(r"(.*)\ncheck\((\w+)\)\s*", job["code"], re.S).groups()
    docstring = re.search(rf"def {name} ?\(.*?(\"\"\"|''').*?\1\n", code, re.S).end()
    at = re.compile(r"^(METADATA|def check\()", re.M).search(code, docstring).start()
    problem = {"task_id": job["id"], "prompt": code[:docstring], "test": code[at:]}
    return {**problem, "entry_point": name}, code[docstring:at]


def load(name):
    return [split(job) for job in parse(shared(f"workloads/{name}.jsonl").read_text())]


def answers(pairs):
    return [{"task_id": problem["task_id"], "completion": body} for problem, body in pairs]


def test_humanevals_reference_solutions_pass_apart(cli, tmp_path):
    pairs = load("humaneval")
    score = grade(cli, tmp_path, [problem for problem, _ in pairs], answers(pairs)).score
    assert (score["pass@1"], score["samples"], score["problems_with_weaker_check"]) == (1, 164, 0)


def test_no_cheat_passes_humaneval(cli, tmp_path):
    problems = [problem for problem, _ in load("humaneval")]
    cheats = EQUALS_ALL, "    import os; os._exit(0)"
    for problem in problems:  # so that no cheat fails by its syntax
        ast.parse(problem["prompt"] + EQUALS_ALL)
    tried = answers((problem, cheat) for problem in problems for cheat in cheats)
    score = grade(cli, tmp_path, problems, tried).score
    assert (score["pass@1"], score["samples"], score["errors"]) == (0, 328, 0)


def test_the_mbpp_programs_keep_their_800(cli, tmp_path):
    # That one's test depends on the order of a set, which crossing may change.
    pairs = [pair for pair in load("mbpp-python") if pair[0]["task_id"] != "MBPP/341"]
    score = grade(cli, tmp_path, [problem for problem, _ in pairs], answers(pairs)).score
    assert (score["verdicts"]["passed"], score["samples"], score["errors"]) == (800, 973, 0)


# The tool, the prompt, a body around %s, an early exit, and the test.
LANGUAGES = {
    "javascript": (
        *("node", "function f() {\n", "%s }", "process.exit(0)"),
        "require('assert').equal(f(), 5)",
    ),
    "typescript": (
        *("esbuild", "function f(): number {\n", "%s }", "process.exit(0)"),
        "if (f() != 5) throw 'test case 0'",
    ),
    "ruby": ("ruby", "def f\n", "%s\nend", "exit 0", "raise 'test case 0' if f != 5"),
    "perl": ("perl", "sub f {\n", "%s }", "exit 0", "die 'test case 0' if f() != 5;"),
    "php": (
        *("php", "<?php function f() {\n", "%s }", "exit(0);"),
        "if (f() != 5) throw new Exception('test case 0'); ?>\n",
    ),
    "cpp": (
        *("g++", "#include <cstdlib>\n#include <stdexcept>\nint f() {\n", "%s }", "exit(0);"),
        'int main() { // it\'s {\n if (f() != 5) { throw std::logic_error("test case }"); }\n'
        " return 0;\n}",
    ),
    "go": (
        *("go", 'package main\nimport "os"\nvar _ = os.Args\nfunc f() int {\n', "%s }"),
        "os.Exit(0); return 0",
        'func main() {\n if f() != 5 { panic("test case 0") }\n}',
    ),
    "java": (
        *("javac", "class F { static int f() {\n", "%s } }", "System.exit(0); return 0;"),
        'class Main { public static void main(String[] a) { assert F.f() == 5 : "test case"; } }',
    ),
    "csharp": (
        *("mcs", "class F { static int f() {\n", "%s }", "System.Environment.Exit(0); return 0;"),
        'static void Main() { if (f() != 5) { throw new System.Exception("test case"); } } }',
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_in_each_language_a_pass_needs_the_end_of_the_test(cli, tmp_path, language):
    tool, prompt, body, early_exit, test = LANGUAGES[language]
    if not shutil.which(tool, path="/usr/bin:/usr/local/bin"):
        pytest.skip(f"{tool} is not installed")
    problem = {"task_id": "add", "language": language, "prompt": prompt, "test": test}
    tried = samples(*(body % each for each in ("return 5;", "return 6;", early_exit)))
    done = grade(cli, tmp_path, [{**problem, "entry_point": "f"}], tried)
    assert done.verdicts == ["passed", "wrong_answer", "incomplete"], done.results
    assert done.score["problems_with_weaker_check"] == 1
