"""Runs an iterable of jobs on the library's runner, several at once, in bounded memory."""

from __future__ import annotations

import atexit
import os
import queue
import sys
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Union

from ._call import Call, blocking
from ._errors import RefusedError, SandboxClosedError, SandboxError, SandboxWarning, UsageError
from ._handle import Handle
from ._job import Job
from ._library import RUNNER_COLD, RUNNER_FRESH, c_string, create, lib
from ._plain import spell_case
from ._policy import Limits, Policy, limits_as_dict
from ._results import Result, take_result

JobSpec = Union[str, Mapping[str, Any]]

_DIRECT_KEYS = {"code", "argv", "language", "stdin", "env", "cwd", "files_in", "files_out"}
_GRADING_KEYS = {"test", "entry_point", "helpers", "cases", "checker", "compare", "tolerance"}
_JSON_KEYS = _GRADING_KEYS | {"timeout", "limits", "files_in_base64", "stop_on_fail"}
_CASE_KEYS = {"stdin", "expected_stdout", "args", "expected", "timeout"}
_KEYS = _DIRECT_KEYS | _JSON_KEYS | {"id", "meta", "profile"}
# How many results may wait behind a slow job before the others pause.
_HELD_MAX = 4096
# A line of data must not be able to turn the sandbox off, or have a file read.
_PROFILES_FOR_JOBS = ("hardened", "agent", "judge", "coding")

_open_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


@atexit.register
def _close_pools() -> None:
    """An abandoned generator is closed after the threads have stopped, too late to wait for any."""
    for pool in list(_open_pools):
        pool.close()


def _cases_of(members: Mapping[str, Any]) -> list[Any]:
    cases = members.get("cases")
    return list(cases) if isinstance(cases, (list, tuple)) else []


def _unknown_keys(members: Mapping[str, Any]) -> set[str]:
    in_cases = {key for case in _cases_of(members) if isinstance(case, Mapping) for key in case}
    return (members.keys() - _KEYS) | {f"cases[].{key}" for key in in_cases - _CASE_KEYS}


class Pool:
    """A runner and the threads that feed it. Closing it cancels the jobs in progress."""

    def __init__(
        self,
        policy: Policy,
        concurrency: int | None,
        preload: Iterable[str],
        cold: bool,
        fresh: bool,
    ) -> None:
        self.size = len(os.sched_getaffinity(0)) if concurrency is None else concurrency
        if self.size < 1:
            raise UsageError(f"concurrency must be at least 1, not {concurrency}")
        modules = preload if isinstance(preload, str) else ",".join(preload)
        flags = (RUNNER_COLD if cold else 0) | (RUNNER_FRESH if fresh else 0)
        self._runner_options = c_string(modules) or None, flags
        self._policy = policy
        self._profile = policy.profile
        self._pid = os.getpid()
        self._call = Call()
        self._waiting: queue.SimpleQueue[tuple[int, JobSpec] | None] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[tuple[int, Result | Exception]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unknown_keys: set[str] = set()
        self._runners = {self._profile: self._new_runner(policy)}
        self._runners_lock = threading.Lock()
        _open_pools.add(self)

    def _new_runner(self, policy: Policy) -> Handle:
        with policy.built() as built:
            pointer = create(lib.asb_runner_new, built, *self._runner_options)
        runner = Handle(pointer, lib.asb_runner_free, lambda _: None)
        weakref.finalize(self, runner.close).atexit = False  # for a start that was cancelled
        return runner

    def _runner_for(self, profile: object) -> Handle:
        """As in `batch`, a job may choose a hardened profile unless the caller has named one."""
        if profile in (None, self._profile):
            return self._runners[self._profile]
        if "profile" in self._policy.flags:
            raise UsageError(
                f"the job names profile {profile!r}, but these run as {self._profile!r}"
            )
        if not isinstance(profile, str) or profile not in _PROFILES_FOR_JOBS:
            raise UsageError(
                f"a job may not choose the profile {profile!r}",
                "if you mean it, give that profile to run_many",
            )
        with self._runners_lock:
            if self._call.cancelled:
                raise SandboxClosedError("the jobs were cancelled")
            if profile not in self._runners:
                policy = self._policy.updated(None, {"profile": profile})
                self._runners[profile] = self._new_runner(policy)
            return self._runners[profile]

    def cancel(self) -> None:
        self._call.cancel()

    def close(self) -> None:
        # A forked child shares the cancel descriptor with its parent, whose jobs must go on.
        if os.getpid() != self._pid or sys.is_finalizing():
            return
        self.cancel()
        for _ in self._threads:
            self._waiting.put(None)
        with self._runners_lock:
            runners = list(self._runners.values())
        for runner in runners:
            runner.close()
        self._call.close()

    def submit(self, index: int, spec: JobSpec) -> None:
        if isinstance(spec, Mapping):
            for key in _unknown_keys(spec) - self._unknown_keys:
                self._unknown_keys.add(key)
                warnings.warn(f"unknown job key {key!r} is ignored", SandboxWarning, stacklevel=3)
            spec = dict(spec)  # a generator may fill the same dict again
        if len(self._threads) < self.size:
            self._threads.append(threading.Thread(target=self._serve, daemon=True))
            self._threads[-1].start()
        self._waiting.put((index, spec))

    def collect(self) -> tuple[int, Result]:
        index, outcome = self._finished.get()
        if isinstance(outcome, Exception):
            raise outcome
        return index, outcome

    def _serve(self) -> None:
        while item := self._waiting.get():
            index, spec = item
            try:
                self._finished.put((index, self._result_of(index, spec)))
            except Exception as error:
                self._finished.put((index, error))

    def _result_of(self, index: int, spec: JobSpec) -> Result:
        """One wrong job is an `error` result, so that the rest go on. A refusal stops them all."""
        members = spec if isinstance(spec, Mapping) else {"code": spec}
        given_id = members.get("id")
        labels = {"id": index if given_id is None else given_id, "meta": members.get("meta")}
        try:
            handle = self._runner_for(members.get("profile"))
            with handle.use() as runner, self._job(members).built() as job:
                lib.asb_job_set_cancel_fd(job, self._call.cancel_fd())
                return take_result(create(lib.asb_runner_run, runner, None, job), **labels)
        except RefusedError:
            raise
        except (SandboxError, TypeError, ValueError, AttributeError) as error:
            graded = members.get("test") is not None or members.get("cases") is not None
            verdict = "error" if graded else None
            return Result(
                "error", 125, error=str(error), verdict=verdict, profile=self._profile, **labels
            )

    def _job(self, members: Mapping[str, Any]) -> Job:
        rest = {key: members[key] for key in members.keys() & _JSON_KEYS}
        if rest.keys() & _GRADING_KEYS:
            # The library refuses a graded job with a key that looks like one more check.
            rest.update({str(key): True for key in members.keys() - _KEYS})
        if cases := _cases_of(members):
            rest["cases"] = [spell_case(case) for case in cases]
        if isinstance(rest.get("limits"), Limits):
            rest["limits"] = limits_as_dict(rest["limits"])
        return Job(
            **{key: members[key] for key in members.keys() & _DIRECT_KEYS}, json_members=rest
        )


class Schedule:
    """Decides when to take another job and which results may be given."""

    def __init__(self, pool: Pool, ordered: bool) -> None:
        self._pool = pool
        self._ordered = ordered
        self._held: dict[int, Result] = {}
        self._submitted = self._given = 0

    @property
    def running(self) -> int:
        return self._submitted - self._given - len(self._held)

    @property
    def full(self) -> bool:
        return self.running >= 2 * self._pool.size or len(self._held) >= _HELD_MAX

    def submit(self, spec: JobSpec) -> None:
        self._pool.submit(self._submitted, spec)
        self._submitted += 1

    def release(self, index: int, result: Result) -> Iterator[Result]:
        self._held[index if self._ordered else self._given] = result
        while self._given in self._held:
            self._given += 1
            yield self._held.pop(self._given - 1)


def refuse_single_job(jobs: object) -> None:
    if isinstance(jobs, (str, bytes, Mapping)):
        raise UsageError("run_many takes an iterable of jobs", "put the job in a list")


def run_many(
    jobs: Iterable[JobSpec],
    policy: Policy,
    concurrency: int | None,
    ordered: bool,
    preload: Iterable[str],
    cold: bool,
    fresh: bool,
) -> Iterator[Result]:
    pool = blocking(lambda: Pool(policy, concurrency, preload, cold, fresh))
    schedule = Schedule(pool, ordered)
    try:
        for spec in jobs:
            schedule.submit(spec)
            while schedule.full:
                yield from schedule.release(*pool.collect())
        while schedule.running:
            yield from schedule.release(*pool.collect())
    finally:
        pool.close()
