"""Sandbox.run_many: batch's speed from an iterable."""

import asyncio
import itertools
import os
import shutil
import subprocess
import sys

import pytest

from agent_sandbox import AsyncSandbox, Limits, Sandbox, SandboxWarning, UsageError
from batch.feeding import run_jobs
from helpers import LIBRARY, ROOT, UNPRIVILEGED_ID

pytestmark = pytest.mark.usefixtures("no_leaks")


def test_results_come_in_order_and_start_warm():
    jobs = (f"import time; time.sleep({n % 3} / 100); print({n})" for n in range(20))
    results = list(Sandbox().run_many(jobs, concurrency=4))
    assert [(result.id, result.stdout) for result in results] == [(n, f"{n}\n") for n in range(20)]
    assert all(result.warm for result in results)
    assert not next(Sandbox().run_many(["pass"], cold=True)).warm


def test_unordered_results_do_not_wait_and_leaving_cancels_the_rest(sleeper):
    jobs = [{"argv": sleeper.argv}, {"id": "quick", "code": "pass"}]
    results = Sandbox(timeout=3600).run_many(jobs, concurrency=2, ordered=False)
    assert next(results).id == "quick"
    sleeper.await_start()
    results.close()
    assert not sleeper.running()


def test_an_endless_iterable_is_read_as_needed():
    numbers = itertools.count()
    results = Sandbox().run_many((f"print({n})" for n in numbers), concurrency=2, ordered=False)
    assert len(list(itertools.islice(results, 5))) == 5
    assert next(numbers) < 10


def test_a_job_takes_batchs_keys():
    meta = object()
    job = {
        "code": "print(int(input()) * int(open('factor').read()))",
        "files_in": {"factor": b"2"},
        "limits": Limits(memory_bytes="64m"),
        "cases": [{"stdin": "2", "expected_stdout": "4"}, {"stdin": "3", "expected_stdout": "7"}],
        "compare": "trim",
        "meta": meta,
    }
    (result,) = Sandbox().run_many([job])
    assert (result.passed, [case.passed for case in result.cases]) == (1, [True, False])
    assert result.meta is meta


def test_a_wrong_job_is_an_error_result_and_the_rest_go_on():
    jobs = [
        {},
        5,
        {"code": "", "limits": {"memory_bytes": "1g"}},
        {"code": "", "profile": "subprocess"},
    ]
    with pytest.warns(SandboxWarning, match="stdni"):
        *wrong, right = Sandbox().run_many([*jobs, {"code": "print(1)", "stdni": ""}])
    assert [result.status for result in wrong] == ["error"] * 4
    assert "memory" in wrong[2].error
    assert right.stdout == "1\n"


def test_preload_imports_before_the_job():
    probe = ["import sys; print('fractions' in sys.modules)"]
    assert next(Sandbox().run_many(probe)).stdout == "False\n"
    assert next(Sandbox().run_many(probe, preload=["fractions"])).stdout == "True\n"


def test_one_job_in_place_of_many_is_refused():
    with pytest.raises(UsageError, match="iterable"):
        Sandbox().run_many("print(1)")


def test_a_job_means_what_it_does_in_batch(cli):
    jobs = [
        {"code": "print(1)", "profile": "agent"},
        {"code": "print(2)", "profile": "subprocess"},
        {"code": "print(3)", "limits": {"cpu_seconds": 5}},
        {"argv": ["./run"], "files_in": {"run": "#!/bin/sh\necho 4"}},
        {"code": "print(ascii('\ud83d'))"},
    ]
    ours = [(r.status, r.profile, r.stdout) for r in Sandbox().run_many(jobs)]
    assert ours == [(r["status"], r["profile"], r["stdout"]) for r in run_jobs(cli, jobs)]
    assert [status for status, _, _ in ours] == ["ok", "error", "ok", "ok", "ok"]


def test_a_profile_that_the_caller_named_binds_every_job():
    (result,) = Sandbox("hardened").run_many([{"code": "", "profile": "agent"}])
    assert "these run as 'hardened'" in result.error


LOOPS = {
    "plain": "results = Sandbox(timeout=3600).run_many(jobs, concurrency=2)\nfor _ in results: {}",
    "asyncio": """
results = AsyncSandbox(timeout=3600).run_many(jobs, concurrency=2)
async def main():
    async for _ in results: {}
asyncio.new_event_loop().run_until_complete(main())""",
}


@pytest.mark.parametrize(
    ("loop", "leave", "code", "as_user"),
    [
        ("plain", "break", 0, False),
        ("plain", "raise ValueError", 1, True),
        ("plain", "signal.raise_signal(signal.SIGINT)", -2, False),
        ("asyncio", "raise ValueError", 1, False),
    ],
)
def test_a_script_that_leaves_its_loop_exits(sleeper, user_dir, loop, leave, code, as_user):
    shutil.copytree(ROOT / "python/agent_sandbox", user_dir / "agent_sandbox")
    script = f"""
import asyncio, signal
from agent_sandbox import AsyncSandbox, Sandbox
signal.signal(signal.SIGINT, signal.default_int_handler)
jobs = ["import time; time.sleep(0.1)"] + [dict(argv={sleeper.argv!r})] * 5
{LOOPS[loop].format(leave)}"""
    ids = {"user": UNPRIVILEGED_ID, "group": UNPRIVILEGED_ID, "extra_groups": []}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=user_dir,
        env={"PATH": os.defpath, "AGENT_SANDBOX_LIBRARY": shutil.copy(LIBRARY, user_dir)},
        capture_output=True,
        text=True,
        timeout=60,
        **(ids if as_user and os.geteuid() == 0 else {}),
    )
    assert done.returncode == code, done.stderr
    assert "Exception ignored" not in done.stderr
    assert not sleeper.running()


def test_jobs_get_verdicts_and_cases_keep_their_types():
    value = [(1, {2}), b"\xff", {3: frozenset()}, {"$python": 1j}, 2**20000]
    cases = [{"args": (value,), "expected": value}, {"args": [[1]], "expected": (1,), "nte": ""}]
    jobs = [
        {"code": "def f(x): return x", "entry_point": "f", "cases": cases},
        {"code": "exit()", "test": "assert False"},
        {"code": "x = 1", "test": "assert x", "test_list": ["assert False"]},
        {"code": "true", "language": "sh", "test": "false"},
        {"code": "pass", "limits": Limits(cpu_seconds=1)},
    ]

    async def gather():
        return [result async for result in AsyncSandbox("judge").run_many(jobs)]

    for run in (lambda: list(Sandbox("judge").run_many(jobs)), lambda: asyncio.run(gather())):
        with pytest.warns(SandboxWarning) as warned:
            results = run()
        assert [str(w.message).split("'")[1] for w in warned] == ["cases[].nte", "test_list"]
        assert [r.verdict for r in results] == [
            "wrong_answer",
            "incomplete",
            "error",
            "error",
            None,
        ]
        assert [case.verdict for case in results[0].cases] == ["passed", "wrong_answer"]
