"""The C library, through ctypes, which releases the GIL for the length of each call."""

from __future__ import annotations

import ctypes
import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from typing import Any, Union

from ._errors import RefusedError, SandboxClosedError, SandboxError, UsageError

Text = Union[str, "os.PathLike[str]"]
Data = Union[str, bytes, bytearray, memoryview]

NO_TIMEOUT = -1.0
SNAPSHOT_REPLACE = 1
APPLY_EVERYTHING = 1
FORKS_MAX = 1024
RUNNER_COLD, RUNNER_FRESH = 1, 2
_FAILED, _USAGE, _REFUSED, _CANCELLED, _CLOSED = range(5)
_ERROR_KINDS = {_USAGE: UsageError, _REFUSED: RefusedError, _CLOSED: SandboxClosedError}


class _Error(ctypes.Structure):
    _fields_ = [
        ("code", c_int),
        ("kind", c_int),
        ("message", ctypes.c_char * 512),
        ("hint", ctypes.c_char * 512),
    ]


class RawEntry(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char * 256),
        ("mode", ctypes.c_uint32),
        ("size", ctypes.c_uint64),
        ("modified_ns", ctypes.c_int64),
    ]


OutputFunction = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p, c_size_t)
NoticeFunction = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)

# Functions that return an int and take an asb_error after these arguments.
_FALLIBLE: dict[str, list[Any]] = {
    "asb_policy_new": [c_char_p, c_void_p],
    "asb_policy_set": [c_void_p, c_char_p, c_char_p],
    "asb_job_new": [c_void_p],
    "asb_job_from_json": [c_char_p, c_size_t, c_void_p],
    "asb_job_set_code": [c_void_p, c_char_p, c_char_p, c_size_t],
    "asb_job_set_argv": [c_void_p, c_void_p],
    "asb_job_set_stdin": [c_void_p, c_char_p, c_size_t],
    "asb_job_set_env": [c_void_p, c_char_p, c_char_p],
    "asb_job_set_cwd": [c_void_p, c_char_p],
    "asb_job_set_timeout": [c_void_p, c_double],
    "asb_job_add_file": [c_void_p, c_char_p, c_char_p, c_size_t, c_uint],
    "asb_job_add_path": [c_void_p, c_char_p, c_char_p],
    "asb_job_add_file_out": [c_void_p, c_char_p],
    "asb_run": [c_void_p, c_void_p, c_void_p],
    "asb_runner_new": [c_void_p, c_char_p, c_uint, c_void_p],
    "asb_runner_run": [c_void_p, c_void_p, c_void_p, c_void_p],
    "asb_sandbox_open_cancellable": [c_void_p, c_int, c_void_p],
    "asb_sandbox_attach": [c_char_p, c_void_p],
    "asb_sandbox_set_lifetime": [c_void_p, c_double],
    "asb_sandbox_forward": [c_void_p, c_uint, c_uint, c_void_p],
    "asb_sandbox_put": [c_void_p, c_char_p, c_char_p, c_size_t, c_uint],
    "asb_sandbox_upload": [c_void_p, c_char_p, c_char_p],
    "asb_sandbox_get": [c_void_p, c_char_p, c_void_p, c_void_p],
    "asb_sandbox_download": [c_void_p, c_char_p, c_char_p],
    "asb_sandbox_list": [c_void_p, c_char_p, c_void_p, c_void_p],
    "asb_sandbox_mkdir": [c_void_p, c_char_p],
    "asb_sandbox_remove": [c_void_p, c_char_p],
    "asb_sandbox_rename": [c_void_p, c_char_p, c_char_p],
    "asb_sandbox_snapshot": [c_void_p, c_char_p, c_uint],
    "asb_sandbox_fork": [c_void_p, c_size_t, c_void_p],
    "asb_sandbox_changes": [c_void_p, c_void_p, c_void_p],
    "asb_sandbox_diff": [c_void_p, c_char_p, c_void_p, c_void_p],
    "asb_sandbox_apply": [c_void_p, c_uint, c_void_p, c_void_p],
    "asb_sandbox_exec": [c_void_p, c_void_p, c_void_p],
    "asb_sandbox_start": [c_void_p, c_void_p, c_void_p],
    "asb_process_write": [c_void_p, c_char_p, c_size_t],
    "asb_process_close_stdin": [c_void_p],
    "asb_process_signal": [c_void_p, c_int],
    "asb_process_wait": [c_void_p, c_int, c_void_p],
    "asb_shell_new": [c_void_p, c_char_p, c_void_p],
    "asb_shell_run": [c_void_p, c_void_p, c_void_p],
    "asb_interpreter_new": [c_void_p, c_char_p, c_void_p],
    "asb_interpreter_run": [c_void_p, c_void_p, c_void_p],
}

# The others: what each returns, then its arguments.
_PLAIN: dict[str, list[Any]] = {
    "asb_version": [c_char_p],
    "asb_policy_free": [None, c_void_p],
    "asb_policy_to_json": [c_void_p, c_void_p],
    "asb_policy_on_notice": [None, c_void_p, NoticeFunction, c_void_p],
    "asb_job_free": [None, c_void_p],
    "asb_job_keep_stdin_open": [None, c_void_p],
    "asb_job_set_tty": [None, c_void_p, c_uint, c_uint],
    "asb_job_on_output": [None, c_void_p, OutputFunction, c_void_p],
    "asb_job_set_cancel_fd": [None, c_void_p, c_int],
    "asb_result_free": [None, c_void_p],
    "asb_result_to_json": [c_void_p, c_void_p],
    "asb_runner_free": [None, c_void_p],
    "asb_sandbox_kill": [None, c_void_p],
    "asb_sandbox_close": [None, c_void_p],
    "asb_sandbox_alive": [c_bool, c_void_p],
    "asb_sandbox_policy_to_json": [c_void_p, c_void_p],
    "asb_sandbox_workdir": [c_char_p, c_void_p],
    "asb_changes_free": [None, c_void_p, c_size_t],
    "asb_process_pid": [c_int, c_void_p],
    "asb_process_free": [None, c_void_p],
    "asb_shell_free": [None, c_void_p],
    "asb_interpreter_free": [None, c_void_p],
}


def _load() -> ctypes.CDLL:
    beside = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libagent-sandbox-python.so")
    try:
        library = ctypes.CDLL(os.environ.get("AGENT_SANDBOX_LIBRARY") or beside)
    except OSError as error:
        raise ImportError(
            f"cannot load agent-sandbox's C library: {error}. Install the package with pip or,"
            " in a checkout, set AGENT_SANDBOX_LIBRARY to build/libagent-sandbox.so"
        ) from None
    fallible = {name: [c_int, *arguments, c_void_p] for name, arguments in _FALLIBLE.items()}
    for name, (returns, *arguments) in {**fallible, **_PLAIN}.items():
        function = getattr(library, name)
        function.restype, function.argtypes = returns, arguments
    return library


lib = _load()
# The process's own free(), which is not the C library's where an allocator is preloaded.
_free = ctypes.CDLL(None).free
_free.restype, _free.argtypes = None, [c_void_p]


def check(function: Any, *arguments: object, on_file: bool = False) -> None:
    """Call a fallible function. With `on_file`, a failure with an errno raises OSError."""
    error = _Error()
    if function(*arguments, ctypes.byref(error)) >= 0:
        return
    words = (error.message.decode(errors="replace"), error.hint.decode(errors="replace"))
    failure = _ERROR_KINDS.get(error.kind, SandboxError)(*words)
    if on_file and error.kind in (_FAILED, _USAGE) and error.code != -errno.EINVAL:
        raise OSError(-error.code, str(failure))
    raise failure


def create(function: Any, *arguments: object) -> c_void_p:
    """Call a fallible function whose last argument before the error receives a pointer."""
    made = c_void_p()
    check(function, *arguments, ctypes.byref(made))
    return made


@contextmanager
def owned(pointer: c_void_p, release: Any = _free) -> Iterator[c_void_p]:
    try:
        yield pointer
    finally:
        release(pointer)


def take_json(pointer: c_void_p) -> Any:
    """Parse and release a string that the library made."""
    if not pointer:
        raise MemoryError
    with owned(pointer):
        return json.loads(ctypes.string_at(pointer))


def c_string(text: Text) -> bytes:
    """Encode a name or setting, which C would silently end at a NUL."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(f"{text!r} holds a NUL character")
    return encoded


def c_bytes(data: Data) -> tuple[bytes, int]:
    """A buffer and its size. Text becomes UTF-8."""
    if isinstance(data, str):
        try:
            data = data.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:  # half a surrogate pair is U+FFFD, as in a line of `batch`
            data = str(data).encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    elif not isinstance(data, bytes):
        data = memoryview(data).tobytes()  # bytes(5) would quietly be five zeros
    return data, len(data)
