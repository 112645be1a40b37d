"""What a review of the overlay mounts gives."""

from __future__ import annotations

import ctypes
import dataclasses
import os
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from ._library import check, lib

_KINDS = ("added", "modified", "deleted")


class _RawChange(ctypes.Structure):
    _fields_ = [
        ("mount", ctypes.c_char_p),
        ("path", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("left_out", ctypes.c_char_p),
        ("conflict", ctypes.c_bool),
    ]


@dataclasses.dataclass(frozen=True)
class Change:
    """A file, link or folder that is not inside what it is on the host."""

    path: str
    """Beneath the mounted folder."""
    kind: str
    """One of added, modified and deleted."""
    mount: str
    """The mount's path inside."""
    left_out: str | None
    """Why `apply` leaves it out."""
    conflict: bool
    """The host's copy has changed since the sandbox was opened."""


def take_changes(function: Any, *arguments: object) -> list[Change]:
    """Call a function that gives an array of asb_change."""
    changes, count = c_void_p(), c_size_t()
    check(function, *arguments, byref(changes), byref(count))
    try:
        return [
            Change(
                os.fsdecode(raw.path),
                _KINDS[raw.kind],
                os.fsdecode(raw.mount),
                raw.left_out.decode() if raw.left_out else None,
                raw.conflict,
            )
            for raw in ctypes.cast(changes, ctypes.POINTER(_RawChange))[: count.value]
        ]
    finally:
        lib.asb_changes_free(changes, count)
