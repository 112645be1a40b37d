"""Keeps a C object alive while threads use it, and lets any of them close it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_void_p

from ._errors import SandboxClosedError


class Handle:
    """`unblock` makes the calls in progress return; `release` runs once there are none."""

    def __init__(
        self,
        pointer: c_void_p,
        release: Callable[[c_void_p], object],
        unblock: Callable[[c_void_p], object],
    ) -> None:
        self._pointer: c_void_p | None = pointer
        self._release, self._unblock = release, unblock
        self._users: list[int] = []
        self._closing = False
        self._changed = threading.Condition()
        self._pid = os.getpid()

    @contextmanager
    def use(self) -> Iterator[c_void_p]:
        if os.getpid() != self._pid:
            raise SandboxClosedError(
                "a sandbox does not carry over a fork", "open one in the child"
            )
        with self._changed:
            pointer = self._pointer
            if self._closing or pointer is None:
                raise SandboxClosedError("the sandbox is closed")
            self._users.append(threading.get_ident())
        try:
            yield pointer
        finally:
            with self._changed:
                self._users.remove(threading.get_ident())
                self._release_if_idle()

    def _release_if_idle(self) -> None:
        if self._closing and not self._users and self._pointer:
            pointer, self._pointer = self._pointer, None
            self._release(pointer)
            self._changed.notify_all()

    def close(self) -> None:
        if os.getpid() != self._pid:
            return  # a forked child that exits must not end its parent's sandbox
        if sys.is_finalizing():
            return  # the threads that use it will never run again, and it ends with this process
        with self._changed:
            self._closing = True
            if self._pointer and self._users:
                self._unblock(self._pointer)
            self._release_if_idle()
            # An output callback that closes is itself a user, and releases when it returns.
            if threading.get_ident() not in self._users:
                self._changed.wait_for(lambda: self._pointer is None)
