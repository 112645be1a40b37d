"""The examples run, and the shared library exports exactly what its headers declare."""

import os
import re
import subprocess

from helpers import BUILD, PYTHON, ROOT


def test_the_c_example():
    output = subprocess.check_output([BUILD / "examples/run"], text=True)
    assert output == "ok: added them up\ntotal.txt: 42\n"


def test_the_grading_example():
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    command = [PYTHON, "grade.py", "solutions.jsonl"]
    output = subprocess.check_output(command, cwd=ROOT / "examples", env=environment, text=True)
    assert sorted(output.splitlines()) == [
        "1 of 3 passed",
        "endless: time_limit",
        "wrong: wrong_answer 'AssertionError'",
    ]


def test_the_exports_are_the_declared_functions():
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    declared = set(re.findall(r"^ASB_PUBLIC [^(]*\b(asb_\w+)\(", headers, re.M))
    listing = subprocess.check_output(["nm", "-D", BUILD / "libagent-sandbox.so"], text=True)
    assert "asb_run" in declared
    assert set(re.findall(r" [A-TV-Z] (\w+)@@", listing)) == declared


def test_the_header_is_plain_c99():
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only"]
    subprocess.run(["cc", *flags, f"-I{ROOT}/include", ROOT / "examples/run.c"], check=True)
