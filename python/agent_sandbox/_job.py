"""Builds the library's job from Python values."""

from __future__ import annotations

import codecs
import ctypes
import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Union

from ._call import Task, current
from ._errors import UsageError
from ._library import Data, OutputFunction, Text, c_bytes, c_string, check, create, lib, owned

OnOutput = Callable[[str], object]
FilesIn = Union[Mapping[str, Union[Data, "os.PathLike[str]"]], Iterable[Text]]

_TERMINAL_SIZE = (24, 80)


def _several(value: Any) -> Iterable[Any]:
    """One name where several may stand, which would otherwise be read letter by letter."""
    return [value] if isinstance(value, (str, os.PathLike)) else value or ()


class Streams:
    """Decodes output as it arrives, never inside a character, and posts it to callbacks."""

    def __init__(
        self, on_stdout: OnOutput | None, on_stderr: OnOutput | None, post: Callable[[Task], None]
    ) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")
        streams = {1: (on_stdout, decoder("replace")), 2: (on_stderr, decoder("replace"))}

        def deliver(stream: int, data: bytes) -> None:
            callback, decoding = streams[stream]
            if callback and (text := decoding.decode(data, final=not data)):
                post(functools.partial(callback, text))

        self._deliver = deliver
        self.function = OutputFunction(
            lambda _, stream, data, size: deliver(stream, ctypes.string_at(data, size))
        )

    def finish(self) -> None:
        self._deliver(1, b"")
        self._deliver(2, b"")


@dataclasses.dataclass
class Job:
    code: Data | None = None
    argv: Sequence[Text] | None = None
    language: str | None = None
    stdin: Data | None = None
    env: Mapping[str, Text] | None = None
    cwd: Text | None = None
    timeout: float | None = None
    tty: bool = False
    files_in: FilesIn | None = None
    files_out: Iterable[Text] | None = None
    json_members: Mapping[str, object] | None = None  # the parts that only JSON can give

    @contextmanager
    def built(self) -> Iterator[ctypes.c_void_p]:
        if self.json_members:
            # A stand-in for the program, of the same kind: not every kind can be graded alike.
            program: dict[str, object] = (
                {"argv": ["true"]} if self.argv else {"code": "", "language": self.language}
            )
            text = json.dumps({**program, **self.json_members})
            job = create(lib.asb_job_from_json, *c_bytes(text))
        else:
            job = create(lib.asb_job_new)
        with owned(job, lib.asb_job_free):
            self._set_program(job)
            self._set_surroundings(job)
            self._set_files(job)
            yield job

    @contextmanager
    def attended(
        self, on_stdout: OnOutput | None, on_stderr: OnOutput | None
    ) -> Iterator[ctypes.c_void_p]:
        """The job, cancelled with the current call and streaming to its caller."""
        call = current()
        with self.built() as job:
            lib.asb_job_set_cancel_fd(job, call.cancel_fd())
            streams = Streams(on_stdout, on_stderr, call.post) if on_stdout or on_stderr else None
            if streams:
                lib.asb_job_on_output(job, streams.function, None)
            yield job
            if streams:
                streams.finish()

    def _set_program(self, job: ctypes.c_void_p) -> None:
        if self.code is not None and self.argv is None:
            language = c_string(self.language) if self.language else None
            check(lib.asb_job_set_code, job, language, *c_bytes(self.code))
        elif self.argv is None or self.code is not None:
            raise UsageError("a job needs either code or argv, and not both")
        elif isinstance(self.argv, (str, bytes)):
            raise UsageError("argv is a list of words", "for a shell line use code, language='sh'")
        elif self.language:
            raise UsageError("language applies to code, and not to argv")
        else:
            words = [*map(c_string, self.argv), None]
            check(lib.asb_job_set_argv, job, (ctypes.c_char_p * len(words))(*words))

    def _set_surroundings(self, job: ctypes.c_void_p) -> None:
        if self.stdin is not None:
            check(lib.asb_job_set_stdin, job, *c_bytes(self.stdin))
        for name, value in (self.env or {}).items():
            check(lib.asb_job_set_env, job, c_string(name), c_string(value))
        if self.cwd is not None:
            check(lib.asb_job_set_cwd, job, c_string(self.cwd))
        if self.timeout is not None:
            if self.timeout <= 0:  # the library would take -1 for no timeout at all
                raise UsageError(f"a timeout must be above 0, not {self.timeout}")
            check(lib.asb_job_set_timeout, job, float(self.timeout))
        if self.tty:
            lib.asb_job_set_tty(job, *_TERMINAL_SIZE)

    def _set_files(self, job: ctypes.c_void_p) -> None:
        if isinstance(self.files_in, Mapping):
            for name, content in self.files_in.items():
                if isinstance(content, os.PathLike):
                    check(lib.asb_job_add_path, job, c_string(content), c_string(name))
                else:
                    data, size = c_bytes(content)
                    mode = 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644  # as in JSON
                    check(lib.asb_job_add_file, job, c_string(name), data, size, mode)
        else:
            for local in _several(self.files_in):
                check(lib.asb_job_add_path, job, c_string(local), None)
        for pattern in _several(self.files_out):
            check(lib.asb_job_add_file_out, job, c_string(pattern))
