"""A command that runs in the background of an open sandbox."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable
from ctypes import c_void_p

from ._call import Task, blocking, current
from ._errors import SandboxClosedError, SandboxError
from ._handle import Handle
from ._job import Job, OnOutput, Streams
from ._library import NO_TIMEOUT, Data, c_bytes, check, create, lib
from ._results import Result, take_result


def _kill(process: c_void_p) -> None:
    lib.asb_process_signal(process, signal.SIGKILL, None)


class Process:
    """What `Box.exec(background=True)` returns. A thread gathers its output as it runs."""

    def __init__(
        self,
        box: object,
        sandbox: c_void_p,
        job: Job,
        output_limit: int,
        on_stdout: OnOutput | None,
        on_stderr: OnOutput | None,
    ) -> None:
        self._box = box  # which would close if it were collected
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._post_later = current().post_later
        self._result: Result | None = None
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        self._ended = False
        streams = Streams(
            self._gatherer(self._stdout, output_limit, on_stdout),
            self._gatherer(self._stderr, output_limit, on_stderr),
            self._deliver,
        )
        with job.built() as built:
            lib.asb_job_on_output(built, streams.function, None)
            if job.stdin is None:
                lib.asb_job_keep_stdin_open(built)
            if job.timeout is None:
                check(lib.asb_job_set_timeout, built, NO_TIMEOUT)
            process = create(lib.asb_sandbox_start, sandbox, built)
        self.pid: int = lib.asb_process_pid(process)
        self._handle = Handle(process, lib.asb_process_free, _kill)
        threading.Thread(target=self._attend, args=(streams,), daemon=True).start()

    def _gatherer(self, chunks: list[str], room: int, callback: OnOutput | None) -> OnOutput:
        def gather(text: str) -> None:
            nonlocal room
            if room > 0:
                kept = text.encode()[:room]
                room -= len(kept)
                chunks.append(kept.decode(errors="ignore"))
            if callback and not self._failure:
                self._post_later(lambda: callback(text))  # type: ignore[misc]

        return gather

    def _deliver(self, task: Task) -> None:
        try:
            task()
        except BaseException as error:  # it cannot cross C, so wait() raises it
            self._failure = error
            self.kill()

    def _attend(self, streams: Streams) -> None:
        try:
            with self._handle.use() as process:
                self._result = take_result(create(lib.asb_process_wait, process, -1))
            streams.finish()
        except Exception as error:
            self._failure = error
        self._handle.close()
        self._box = None
        self._announce(ended=True)

    def _announce(self, ended: bool = False) -> None:
        with self._changed:
            self._ended |= ended
            self._changed.notify_all()

    @property
    def stdout(self) -> str:
        """What it has written so far, up to the output limit."""
        return "".join(self._stdout)

    @property
    def stderr(self) -> str:
        return "".join(self._stderr)

    def poll(self) -> Result | None:
        """Its result, or None while it runs."""
        if self._ended and self._failure:
            raise self._failure
        return self._result if self._ended else None

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for its result. After `timeout` seconds raise TimeoutError, and leave it running."""

        def work() -> None:
            call = current()
            call.on_cancel(self._announce)
            with self._changed:
                self._changed.wait_for(lambda: self._ended or call.cancelled, timeout)

        blocking(work)
        if result := self.poll():
            return result
        raise TimeoutError(f"the command still runs after {timeout} s")

    def write(self, data: Data) -> None:
        """Write to its input, waiting while it does not read. Cancelling that wait kills it."""

        def work(process: c_void_p) -> None:
            current().on_cancel(self.kill)
            check(lib.asb_process_write, process, *c_bytes(data))

        blocking(lambda: self._feed(work))

    def close_stdin(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._feed(lambda process: check(lib.asb_process_close_stdin, process))

    def _feed(self, work: Callable[[c_void_p], None]) -> None:
        try:
            with self._handle.use() as process:
                work(process)
        except SandboxError as error:
            raise BrokenPipeError("the command has ended or its input is closed") from error

    def send_signal(self, number: int) -> None:
        """Signal its process group, unless it has ended."""
        number = signal.Signals(number) if number < signal.SIGRTMIN else number
        with contextlib.suppress(SandboxClosedError), self._handle.use() as process:
            lib.asb_process_signal(process, number, None)

    def kill(self) -> None:
        """End it and all that it started."""
        self.send_signal(signal.SIGKILL)
