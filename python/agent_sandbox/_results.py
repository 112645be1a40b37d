"""What comes back from a sandbox, as plain data. None of it is ever evaluated or unpickled."""

from __future__ import annotations

import stat
from binascii import a2b_base64
from ctypes import c_void_p
from dataclasses import dataclass, field, fields
from typing import Any

from ._library import lib, owned, take_json


@dataclass(frozen=True)
class Result:
    """How a program ended, what it wrote and what was enforced."""

    status: str
    exit_code: int
    stdout: str = ""
    stderr: str = ""
    signal: int | None = None
    timed_out: bool = False
    out_of_memory: bool = False
    output_truncated: bool = False
    error: str | None = None
    limits_hit: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    backend: str | None = None
    profile: str | None = None
    duration_s: float = 0.0
    program_s: float = field(default=0.0, repr=False)
    cpu_s: float = field(default=0.0, repr=False)
    peak_memory_bytes: int = field(default=0, repr=False)
    enforced: dict[str, str] = field(default_factory=dict, repr=False)
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr_bytes: bytes = field(default=b"", repr=False)
    files_out: dict[str, bytes] = field(default_factory=dict, repr=False)
    files_missing: dict[str, str] = field(default_factory=dict, repr=False)
    # From run_many.
    id: Any = field(default=None, repr=False)
    meta: Any = field(default=None, repr=False)
    cases: list[Result] = field(default_factory=list, repr=False)
    passed: int | None = field(default=None, repr=False)  # for one case, True or False
    verdict: str | None = None  # for a job with `test` or `cases`, and for each case
    needs_one_process: bool = field(default=False, repr=False)
    warm: bool = field(default=False, repr=False)
    reused: bool = field(default=False, repr=False)
    folders_out: list[str] = field(default_factory=list, repr=False)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def summary(self) -> str:
        """One line, as `agent-sandbox run` ends with."""
        line = f"[{self.backend}/{self.profile}] exit={self.exit_code} {self.duration_s:.2f}s"
        marks = [] if self.status in ("ok", "exited") else [self.status.upper()]
        return " ".join([line, *marks, *(["OUTPUT_TRUNCATED"] if self.output_truncated else [])])


_RESULT_KEYS = frozenset(member.name for member in fields(Result))


def _result(members: dict[str, Any]) -> Result:
    for stream in ("stdout", "stderr"):
        exact = members.get(f"{stream}_base64")
        members[f"{stream}_bytes"] = a2b_base64(exact) if exact else members[stream].encode()
    members["files_out"] = {
        **{name: text.encode() for name, text in members.get("files_out", {}).items()},
        **{name: a2b_base64(text) for name, text in members.get("files_out_base64", {}).items()},
    }
    members["cases"] = [_result(case) for case in members.get("cases", ())]
    return Result(**{key: members[key] for key in members.keys() & _RESULT_KEYS})


def take_result(result: c_void_p, **extra: object) -> Result:
    """Convert and release the library's result."""
    with owned(result, lib.asb_result_free):
        return _result({**take_json(c_void_p(lib.asb_result_to_json(result))), **extra})


@dataclass(frozen=True)
class Output:
    """One thing that a cell displayed, in each format that it offers."""

    text: str
    main: bool = False
    html: str | None = field(default=None, repr=False)
    markdown: str | None = field(default=None, repr=False)
    latex: str | None = field(default=None, repr=False)
    svg: str | None = field(default=None, repr=False)
    png: bytes | None = field(default=None, repr=False)
    jpeg: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CellError:
    """Why a cell failed. It describes an exception inside the sandbox, and is not one itself."""

    name: str
    message: str
    traceback: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


@dataclass(frozen=True)
class Cell:
    """The outcome of `run_code`."""

    status: str
    count: int
    stdout: str
    stderr: str
    outputs: list[Output]
    error: CellError | None
    timed_out: bool
    out_of_memory: bool
    output_truncated: bool
    state_lost: bool
    limits_hit: list[str]
    hints: list[str]
    duration_s: float

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str | None:
        """The value of the last expression, as a notebook prints it."""
        return next((output.text for output in self.outputs if output.main), None)

    @property
    def html(self) -> str | None:
        """That value as HTML, if it has such a form, as a data frame does."""
        return next((output.html for output in self.outputs if output.main), None)

    @property
    def images(self) -> list[bytes]:
        """Each figure, as a PNG file's bytes."""
        return [output.png for output in self.outputs if output.png]


def take_cell(text: c_void_p) -> Cell:
    members = take_json(text)
    for output in members["outputs"]:
        output.update({key: a2b_base64(output[key]) for key in ("png", "jpeg") if key in output})
    members["outputs"] = [Output(**output) for output in members["outputs"]]
    members["error"] = members["error"] and CellError(**members["error"])
    return Cell(**members)


class Entry(str):
    """A name in a folder, as from os.listdir, that also knows its type, size and time."""

    mode: int
    size: int
    modified: float

    @property
    def name(self) -> str:
        return str(self)

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)
