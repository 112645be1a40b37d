"""Makes a blocking call into C answer to Ctrl-C and to asyncio's cancellation.

Python handles a signal only between bytecodes of the main thread. So there, as
in a coroutine, the call runs on a thread of its own while its caller waits. An
exception in the caller makes a descriptor readable, which the library watches.
"""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import warnings
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from ._errors import SandboxWarning
from ._library import NoticeFunction

T = TypeVar("T")
Task = Callable[[], object]

_this_thread = threading.local()

# A flood waits in the program's pipe for a slow callback, and not in this process's memory.
_POSTED_MAX = 16


def run_now(task: Task) -> None:
    task()


class Call:
    """One cancellable piece of work.

    `post` runs a task on the caller's side while the call lasts, and `post_later`
    does so for a background command that outlives it.
    """

    def __init__(
        self, post: Callable[[Task], None] = run_now, post_later: Callable[[Task], None] = run_now
    ) -> None:
        self._post = post
        self.post_later = post_later
        self._room = threading.Semaphore(_POSTED_MAX)
        self._lock = threading.Lock()
        self._fd: int | None = None
        self._on_cancel: list[Task] = []
        self._failure: BaseException | None = None
        self.cancelled = False

    def cancel_fd(self) -> int:
        with self._lock:
            if self._fd is None:
                self._fd = os.eventfd(int(self.cancelled))  # type: ignore[attr-defined]
            return self._fd

    def on_cancel(self, task: Task) -> None:
        """Register what unblocks a C function that watches no descriptor."""
        with self._lock:
            self._on_cancel.append(task)
            if self.cancelled:
                task()

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            if self._fd is not None:
                os.write(self._fd, (1).to_bytes(8, sys.byteorder))
            for task in self._on_cancel:
                task()

    def close(self) -> None:
        with self._lock:
            self._on_cancel.clear()
            if self._fd is not None:
                os.close(self._fd)
                self._fd = None

    def post(self, task: Task) -> None:
        """Called from inside C, which an exception cannot cross: it cancels the call instead."""

        def take() -> object:
            self._room.release()
            return task()

        try:
            while not self.cancelled and not self._room.acquire(timeout=0.05):
                pass
            if not self.cancelled:
                self._post(take)
        except BaseException as error:
            self._failure = error
            self.cancel()

    def perform(self, work: Callable[[], T]) -> T:
        outer = getattr(_this_thread, "call", None)
        _this_thread.call = self
        try:
            return work()
        finally:
            _this_thread.call = outer
            self.close()
            if self._failure:
                raise self._failure from None


def current() -> Call:
    """The call that this thread performs. Valid inside `blocking` and `awaited`."""
    call: Call = _this_thread.call
    return call


def _warn(_userdata: object, text: bytes) -> None:
    call = getattr(_this_thread, "call", None) or Call()
    call.post(lambda: warnings.warn(text.decode(errors="replace"), SandboxWarning, stacklevel=1))


warn_of_notice = NoticeFunction(_warn)


class _Worker(Generic[T]):
    """Performs a call on a new thread, and sends its tasks and then None to `send`."""

    def __init__(self, call: Call, work: Callable[[], T], send: Callable[[None], None]) -> None:
        self._outcome: list[Any] = []
        self._failed = False
        self.thread = threading.Thread(target=self._main, args=(call, work, send), daemon=True)

    def _main(self, call: Call, work: Callable[[], T], send: Callable[[None], None]) -> None:
        _this_thread.is_worker = True
        try:
            self._outcome.append(call.perform(work))
        except BaseException as error:
            self._outcome.append(error)
            self._failed = True
        send(None)

    def take(self) -> T:
        if self._failed:
            raise self._outcome.pop()
        value: T = self._outcome.pop()
        return value

    def discard(self) -> None:
        """Drop the outcome now, so that a sandbox that opened too late closes at once."""
        self._outcome.clear()


def blocking(work: Callable[[], T]) -> T:
    """Do the work. On Ctrl-C, cancel it and wait until it has cleaned up."""
    if getattr(_this_thread, "is_worker", False):
        return work()
    if threading.current_thread() is not threading.main_thread():
        return Call().perform(work)

    tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
    call = Call(tasks.put)
    worker = _Worker(call, work, tasks.put)
    try:
        worker.thread.start()
        while task := tasks.get():
            task()
    except BaseException:
        call.cancel()
        if worker.thread.is_alive():
            worker.thread.join()
        worker.discard()
        raise
    return worker.take()


async def awaited(work: Callable[[], T]) -> T:
    """Do the work on a thread of its own, since asyncio's pool would run only a few at once."""
    import asyncio  # here, so that a program that does not use it never loads it

    loop = asyncio.get_running_loop()
    tasks: asyncio.Queue[Task | None] = asyncio.Queue()

    def send(task: Task | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(tasks.put_nowait, task)

    async def perform(task: Task) -> None:
        outcome = task()
        if isinstance(outcome, Awaitable):
            await outcome

    def send_later(task: Task) -> None:
        if not loop.is_closed():
            # Waiting keeps the order, and passes on the callback's exception.
            asyncio.run_coroutine_threadsafe(perform(task), loop).result()

    call = Call(send, send_later)
    worker = _Worker(call, work, send)
    worker.thread.start()
    try:
        while task := await tasks.get():
            await perform(task)
    except (Exception, asyncio.CancelledError):
        call.cancel()
        while await tasks.get():
            pass
        worker.discard()
        raise
    finally:
        call.cancel()  # for KeyboardInterrupt and GeneratorExit, after which nothing can wait
    return worker.take()
