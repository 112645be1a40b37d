"""The front door: a policy, and the three ways to run under it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ._box import Box
from ._call import blocking
from ._job import FilesIn, Job, OnOutput
from ._library import Data, Text, create, lib
from ._many import JobSpec, refuse_single_job, run_many
from ._policy import Limits, Policy
from ._results import Result, take_result


class Sandbox:
    """A policy to run code under. It holds nothing open, and any thread may use it.

    Every policy flag of `agent-sandbox run` is a keyword here and in each method,
    where it overrides this one: `backend`, `image`, `python`, `memory`, `mounts`,
    `packages`, `allow_hosts` and so on.
    """

    def __init__(
        self, profile: Text | None = None, *, limits: Limits | None = None, **settings: object
    ) -> None:
        self._policy = Policy().updated(limits, {"profile": profile, **settings})
        with self._policy.built():
            pass  # so that a wrong setting is reported where it was written

    def run(
        self,
        /,
        code: Data | None = None,
        *,
        argv: Sequence[Text] | None = None,
        language: str | None = None,
        stdin: Data | None = None,
        env: Mapping[str, Text] | None = None,
        cwd: Text | None = None,
        tty: bool = False,
        files_in: FilesIn | None = None,
        files_out: Iterable[Text] | None = None,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
        limits: Limits | None = None,
        **settings: object,
    ) -> Result:
        """Run code or a command in a fresh sandbox, and wait until nothing of it is left.

        In `files_in`, text and bytes are a file's content, and a Path is the
        host's file or folder. A program that fails is a result, not an exception.
        """
        policy = self._policy.updated(limits, settings)
        job = Job(code, argv, language, stdin, env, cwd, None, tty, files_in, files_out)

        def work() -> Result:
            with policy.built() as built_policy, job.attended(on_stdout, on_stderr) as built_job:
                return take_result(create(lib.asb_run, built_policy, built_job))

        return blocking(work)

    def run_many(
        self,
        jobs: Iterable[JobSpec],
        *,
        concurrency: int | None = None,
        ordered: bool = True,
        preload: Iterable[str] = (),
        cold: bool = False,
        fresh: bool = False,
        limits: Limits | None = None,
        **settings: object,
    ) -> Iterator[Result]:
        """Run each job in a clean sandbox, as `agent-sandbox batch` does, and yield the results.

        A job is Python code, or a dict in `batch`'s form. Jobs are taken as they are
        needed. `preload` names modules that are imported once, outside the policy.
        """
        refuse_single_job(jobs)
        policy = self._policy.updated(limits, settings)
        return run_many(jobs, policy, concurrency, ordered, preload, cold, fresh)

    def open(
        self, profile: Text | None = None, *, limits: Limits | None = None, **settings: object
    ) -> Box:
        """Start a sandbox that stays open until it is closed or `lifetime` seconds have passed."""
        policy = self._policy.updated(limits, {"profile": profile, **settings})

        def work() -> Box:
            with policy.built() as built:
                return Box._open(built)

        return blocking(work)

    def connect(self, name: str) -> Box:
        """Attach to a sandbox from `agent-sandbox box open`, whose own policy applies.

        Closing what this returns only detaches: the sandbox, and its commands, go on.
        """
        return blocking(lambda: Box._connect(name))
