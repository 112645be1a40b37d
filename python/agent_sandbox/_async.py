"""The asyncio twins. Each method takes what its blocking twin takes, and can be cancelled."""

from __future__ import annotations

import builtins
import functools
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Sequence,
)
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, overload

from ._box import Box
from ._call import awaited, current
from ._library import Text
from ._many import JobSpec, Pool, Schedule, refuse_single_job
from ._policy import Limits
from ._process import Process
from ._results import Result
from ._sandbox import Sandbox
from ._shell import Shell

P = ParamSpec("P")
T = TypeVar("T")


def _twin(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await awaited(lambda: method(self._blocking, *args, **kwargs))

    return twin


class AsyncProcess:
    """The twin of `Process`."""

    def __init__(self, process: Process) -> None:
        self._blocking = process
        self.pid = process.pid
        self.poll = process.poll
        self.close_stdin = process.close_stdin
        self.send_signal = process.send_signal
        self.kill = process.kill

    @property
    def stdout(self) -> str:
        return self._blocking.stdout

    @property
    def stderr(self) -> str:
        return self._blocking.stderr

    wait = _twin(Process.wait)
    write = _twin(Process.write)


class AsyncShell:
    """The twin of `Shell`. `box.shell()` does not block, so awaiting it is optional."""

    def __init__(self, shell: Shell) -> None:
        self._blocking = shell

    def __await__(self) -> Generator[Any, None, AsyncShell]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncShell:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    run = _twin(Shell.run)
    close = _twin(Shell.close)


class AsyncBox:
    """The twin of `Box`."""

    def __init__(self, box: Box) -> None:
        self._blocking = box
        self.workdir = box.workdir

    async def __aenter__(self) -> AsyncBox:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def alive(self) -> bool:
        return self._blocking.alive

    @overload
    async def exec(
        self, command: str | Sequence[Text], *, background: Literal[False] = False, **options: Any
    ) -> Result: ...

    @overload
    async def exec(
        self, command: str | Sequence[Text], *, background: Literal[True], **options: Any
    ) -> AsyncProcess: ...

    async def exec(self, command: str | Sequence[Text], **options: Any) -> Result | AsyncProcess:
        run: Callable[..., Result | Process] = self._blocking.exec
        outcome = await awaited(lambda: run(command, **options))
        return AsyncProcess(outcome) if isinstance(outcome, Process) else outcome

    async def fork(self, count: int = 1) -> builtins.list[AsyncBox]:
        return [AsyncBox(each) for each in await awaited(lambda: self._blocking.fork(count))]

    def shell(self, cwd: Text | None = None) -> AsyncShell:
        return AsyncShell(self._blocking.shell(cwd))

    close = _twin(Box.close)
    snapshot = _twin(Box.snapshot)
    changes = _twin(Box.changes)
    diff = _twin(Box.diff)
    apply = _twin(Box.apply)
    set_lifetime = _twin(Box.set_lifetime)
    forward = _twin(Box.forward)
    run_code = _twin(Box.run_code)
    write = _twin(Box.write)
    read = _twin(Box.read)
    read_text = _twin(Box.read_text)
    list = _twin(Box.list)
    upload = _twin(Box.upload)
    download = _twin(Box.download)
    mkdir = _twin(Box.mkdir)
    remove = _twin(Box.remove)
    rename = _twin(Box.rename)


class _Opening:
    """Lets `open` and `connect` be used with `await` or with `async with`."""

    def __init__(self, work: Callable[[], Box]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, AsyncBox]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncBox:
        self._box = AsyncBox(await awaited(self._work))
        return self._box

    async def __aexit__(self, *_: object) -> None:
        await self._box.close()


async def _each(jobs: Iterable[JobSpec] | AsyncIterable[JobSpec]) -> AsyncIterator[JobSpec]:
    if isinstance(jobs, AsyncIterable):
        async for spec in jobs:
            yield spec
    else:
        for spec in jobs:
            yield spec


class AsyncSandbox:
    """The twin of `Sandbox`. Output callbacks run on the event loop, and may be coroutines."""

    def __init__(
        self, profile: Text | None = None, *, limits: Limits | None = None, **settings: object
    ) -> None:
        self._blocking = Sandbox(profile, limits=limits, **settings)

    run = _twin(Sandbox.run)

    def open(
        self, profile: Text | None = None, *, limits: Limits | None = None, **settings: object
    ) -> _Opening:
        return _Opening(lambda: self._blocking.open(profile, limits=limits, **settings))

    def connect(self, name: str) -> _Opening:
        return _Opening(lambda: self._blocking.connect(name))

    async def run_many(
        self,
        jobs: Iterable[JobSpec] | AsyncIterable[JobSpec],
        *,
        concurrency: int | None = None,
        ordered: bool = True,
        preload: Iterable[str] = (),
        cold: bool = False,
        fresh: bool = False,
        limits: Limits | None = None,
        **settings: object,
    ) -> AsyncIterator[Result]:
        refuse_single_job(jobs)
        policy = self._blocking._policy.updated(limits, settings)
        pool = await awaited(lambda: Pool(policy, concurrency, preload, cold, fresh))
        schedule = Schedule(pool, ordered)

        def collect() -> tuple[int, Result]:
            current().on_cancel(pool.cancel)
            return pool.collect()

        try:
            async for spec in _each(jobs):
                schedule.submit(spec)
                while schedule.full:
                    for result in schedule.release(*await awaited(collect)):
                        yield result
            while schedule.running:
                for result in schedule.release(*await awaited(collect)):
                    yield result
        finally:
            await awaited(pool.close)
