"""A sandbox that stays open."""

from __future__ import annotations

import builtins
import ctypes
import errno
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import byref, c_size_t, c_uint, c_void_p
from typing import Any, Literal, TypeVar, overload

from ._call import blocking, current
from ._errors import SandboxClosedError, SandboxWarning, UsageError
from ._handle import Handle
from ._job import FilesIn, Job, OnOutput
from ._library import (
    APPLY_EVERYTHING,
    FORKS_MAX,
    SNAPSHOT_REPLACE,
    Data,
    RawEntry,
    Text,
    c_bytes,
    c_string,
    check,
    create,
    lib,
    owned,
    take_json,
)
from ._process import Process
from ._results import Cell, Entry, Result, take_cell, take_result
from ._review import Change, take_changes
from ._shell import Shell

T = TypeVar("T")


def _entry(raw: RawEntry) -> Entry:
    entry = Entry(os.fsdecode(raw.name))
    entry.mode, entry.size, entry.modified = raw.mode, raw.size, raw.modified_ns / 1e9
    return entry


class Box:
    """What `Sandbox.open` returns. Files and processes last until it closes.

    Any number of threads may use it at once. Paths are relative to `workdir`,
    and lead where they would for a command inside. A file operation that fails
    raises OSError, as it would on the host.
    """

    @classmethod
    def _open(cls, policy: c_void_p) -> Box:
        settings = take_json(c_void_p(lib.asb_policy_to_json(policy)))
        sandbox = create(lib.asb_sandbox_open_cancellable, policy, current().cancel_fd())
        return cls(sandbox, settings["output-limit"] or 0)

    @classmethod
    def _connect(cls, name: str) -> Box:
        sandbox = create(lib.asb_sandbox_attach, c_string(name))
        settings = take_json(c_void_p(lib.asb_sandbox_policy_to_json(sandbox)))
        return cls(sandbox, settings["output-limit"] or 0)

    def __init__(self, sandbox: c_void_p, output_limit: int) -> None:
        self._output_limit = output_limit
        interpreter = self._interpreter = c_void_p()

        shells: set[Handle] = set()
        self._shells = shells

        def release(pointer: c_void_p) -> None:
            while shells:
                shells.pop().close()
            lib.asb_interpreter_free(interpreter)
            lib.asb_sandbox_close(pointer)

        self._handle = Handle(sandbox, release, lib.asb_sandbox_kill)
        self._finalizer = weakref.finalize(self, self._handle.close)
        check(lib.asb_interpreter_new, sandbox, None, byref(interpreter))
        self.workdir: str = os.fsdecode(lib.asb_sandbox_workdir(sandbox))

    def __enter__(self) -> Box:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End everything inside and wait until nothing is left. Calls in progress end too.

        A sandbox from `Sandbox.connect` is only left, and goes on.
        """
        self._finalizer.detach()
        self._handle.close()

    @property
    def alive(self) -> bool:
        try:
            with self._handle.use() as sandbox:
                return bool(lib.asb_sandbox_alive(sandbox))
        except SandboxClosedError:
            return False

    def _call(self, work: Callable[[c_void_p], T]) -> T:
        def with_sandbox() -> T:
            with self._handle.use() as sandbox:
                return work(sandbox)

        return blocking(with_sandbox)

    def _on_file(self, function: Any, path: Text, *arguments: object) -> None:
        self._call(
            lambda sandbox: check(function, sandbox, c_string(path), *arguments, on_file=True)
        )

    def set_lifetime(self, seconds: float) -> None:
        """End the sandbox this long from now."""
        self._call(lambda sandbox: check(lib.asb_sandbox_set_lifetime, sandbox, float(seconds)))

    def forward(self, port: int, host_port: int = 0) -> str:
        """Offer a TCP port inside on the host's loopback, and return "127.0.0.1:PORT".

        A `host_port` of 0 picks a free one. It stays open until the sandbox closes.
        """
        if not (0 < port < 65536 and 0 <= host_port < 65536):
            raise ValueError("a port is a number from 1 to 65535")
        given = c_uint()
        self._call(lambda box: check(lib.asb_sandbox_forward, box, port, host_port, byref(given)))
        return f"127.0.0.1:{given.value}"

    @overload
    def exec(
        self, command: str | Sequence[Text], *, background: Literal[False] = False, **options: Any
    ) -> Result: ...

    @overload
    def exec(
        self, command: str | Sequence[Text], *, background: Literal[True], **options: Any
    ) -> Process: ...

    def exec(  # type: ignore[misc]
        self,
        command: str | Sequence[Text],
        *,
        cwd: Text | None = None,
        env: Mapping[str, Text] | None = None,
        stdin: Data | None = None,
        timeout: float | None = None,
        background: bool = False,
        tty: bool = False,
        files_in: FilesIn | None = None,
        files_out: Iterable[Text] | None = None,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
    ) -> Result | Process:
        """Run a line for `sh`, or a list of words.

        A timeout or a cancellation ends all that the command started, and nothing
        else. In the background there is no timeout unless one is given.
        """
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        job = Job(None, argv, None, stdin, env, cwd, timeout, tty, files_in, files_out)

        def work(sandbox: c_void_p) -> Result | Process:
            if background:
                return Process(self, sandbox, job, self._output_limit, on_stdout, on_stderr)
            with job.attended(on_stdout, on_stderr) as built:
                return take_result(create(lib.asb_sandbox_exec, sandbox, built))

        return self._call(work)

    def shell(self, cwd: Text | None = None) -> Shell:
        """A new shell, in which `cd`, `export`, functions and `source` last."""
        with self._handle.use() as sandbox:
            made = create(lib.asb_shell_new, sandbox, None if cwd is None else c_string(cwd))
            handle = Handle(made, lib.asb_shell_free, lambda _: None)
            self._shells.add(handle)
        return Shell(self, handle)

    def run_code(
        self,
        code: str,
        *,
        env: Mapping[str, Text] | None = None,
        timeout: float | None = None,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
    ) -> Cell:
        """Run Python as a notebook cell, with the variables that earlier cells left."""

        def work(_sandbox: c_void_p) -> Cell:
            with Job(code, env=env, timeout=timeout).attended(on_stdout, on_stderr) as built:
                return take_cell(create(lib.asb_interpreter_run, self._interpreter, built))

        return self._call(work)

    def write(self, path: Text, data: Data, mode: int | None = None) -> None:
        """Create or replace a file, and the folders above it. Text is written as UTF-8.

        Without `mode`, a new file gets 0o644 and an old one keeps its own. A write
        that fails leaves the old file whole.
        """
        self._on_file(lib.asb_sandbox_put, path, *c_bytes(data), mode or 0)

    def read(self, path: Text) -> bytes:
        data, size = c_void_p(), c_size_t()
        with owned(data):
            self._on_file(lib.asb_sandbox_get, path, byref(data), byref(size))
            return ctypes.string_at(data, size.value)

    def read_text(self, path: Text, encoding: str = "utf-8") -> str:
        return self.read(path).decode(encoding)

    def list(self, path: Text = ".") -> builtins.list[Entry]:
        """The names in a folder, sorted."""
        entries, count = c_void_p(), c_size_t()
        with owned(entries):
            self._on_file(lib.asb_sandbox_list, path, byref(entries), byref(count))
            raw = ctypes.cast(entries, ctypes.POINTER(RawEntry))
            return [_entry(raw[i]) for i in range(count.value)]

    def upload(self, local: Text, path: Text | None = None) -> None:
        """Copy in the host's file or folder, as `path` or under its own name."""
        self._on_file(lib.asb_sandbox_upload, local, None if path is None else c_string(path))

    def download(self, pattern: Text, folder: Text = "sandbox-out") -> None:
        """Copy the files and folders that match a name or glob to beneath the host's folder.

        No link is followed or made. Each thing that is left out is a SandboxWarning.
        """
        self._on_file(lib.asb_sandbox_download, pattern, c_string(folder))

    def mkdir(self, path: Text, exist_ok: bool = True) -> None:
        """Create a folder and those above it."""
        try:
            self._on_file(lib.asb_sandbox_mkdir, path)
        except OSError as error:
            if error.errno != errno.EEXIST or not exist_ok or not self._is_folder(path):
                raise

    def _is_folder(self, path: Text) -> bool:
        try:
            self._on_file(lib.asb_sandbox_mkdir, os.path.join(path, "."))
        except NotADirectoryError:
            return False
        except FileExistsError:
            pass
        return True

    def remove(self, path: Text) -> None:
        """Remove a file, or a folder with all that it holds."""
        self._on_file(lib.asb_sandbox_remove, path)

    def rename(self, path: Text, new_path: Text) -> None:
        self._on_file(lib.asb_sandbox_rename, path, c_string(new_path))

    def snapshot(self, name: str, *, force: bool = False) -> None:
        """Store its files, and no process, for `open(snapshot=name)`. `force` replaces one."""
        flags = SNAPSHOT_REPLACE if force else 0
        self._call(lambda sandbox: check(lib.asb_sandbox_snapshot, sandbox, c_string(name), flags))

    def fork(self, count: int = 1) -> builtins.list[Box]:
        """Open sandboxes that start from its files. Close each; they may outlive this one."""
        if not 1 <= count <= FORKS_MAX:
            raise UsageError(f"the number of forks must be from 1 to {FORKS_MAX}, not {count}")

        def work(sandbox: c_void_p) -> builtins.list[Box]:
            opened = (c_void_p * count)()
            check(lib.asb_sandbox_fork, sandbox, count, opened)
            return [Box(c_void_p(each), self._output_limit) for each in opened]

        return self._call(work)

    def changes(self) -> builtins.list[Change]:
        """How the overlay mounts differ from the host's folders."""
        return self._call(lambda sandbox: take_changes(lib.asb_sandbox_changes, sandbox))

    def diff(self, mount: Text | None = None) -> str:
        """The changes as a patch for `git apply`. Name the `mount` if several have changes.

        Bytes that are not UTF-8 come back with `.encode(errors="surrogateescape")`.
        """
        text, size = c_void_p(), c_size_t()
        arguments = (None if mount is None else c_string(mount), byref(text), byref(size))
        with owned(text):
            self._call(lambda sandbox: check(lib.asb_sandbox_diff, sandbox, *arguments))
            return ctypes.string_at(text, size.value).decode(errors="surrogateescape")

    def apply(self, *, everything: bool = False) -> builtins.list[Change]:
        """Write the changes to the host's folders, and return them. A conflict writes nothing.

        What the host would later run, such as a git hook, is written only with
        `everything`. Each change that is left out has `left_out`, and is a SandboxWarning.
        """
        flags = APPLY_EVERYTHING if everything else 0
        changes = self._call(lambda sandbox: take_changes(lib.asb_sandbox_apply, sandbox, flags))
        for change in changes:
            if change.left_out:
                words = f"{change.path!r} was not applied: {change.left_out}"
                warnings.warn(words, SandboxWarning, stacklevel=2)
        return changes
