"""Turns keywords into the library's settings, which it alone parses and checks."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import c_void_p

from ._call import warn_of_notice
from ._library import c_string, check, create, lib, owned

# Keywords are plural where a flag is repeated, and `with` is taken in Python.
_FLAGS = {
    "allow_hosts": "allow-host",
    "allow_syscalls": "allow-syscall",
    "gateway_headers": "gateway-header",
    "gateways": "gateway",
    "language_files": "language-file",
    "mounts": "mount",
    "packages": "with",
    "tools": "tool",
    "wall_seconds": "timeout",
    "cpu_seconds": "cpu-time",
    "memory_bytes": "memory",
    "fsize_bytes": "fsize",
    "workspace_bytes": "workspace",
    "output_bytes": "output-limit",
}


@dataclasses.dataclass(frozen=True)
class Limits:
    """Overrides for a profile's limits. None keeps the profile's; a size may read "128m"."""

    wall_seconds: float | None = None
    memory_bytes: int | str | None = None
    cpus: float | None = None
    pids: int | None = None
    nofile: int | None = None
    fsize_bytes: int | str | None = None
    workspace_bytes: int | str | None = None
    output_bytes: int | str | None = None
    cpu_seconds: float | None = None


def limits_as_dict(limits: Limits | Mapping[str, object]) -> dict[str, object]:
    members = vars(limits if isinstance(limits, Limits) else Limits(**limits))  # type: ignore[arg-type]
    return {name: value for name, value in members.items() if value is not None}


def _spell(value: object, separator: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    if isinstance(value, tuple):
        return separator.join(_spell(part, separator) for part in value)
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def _entries(flag: str, value: object) -> list[str]:
    separator = ":" if flag in ("mount", "allow-host", "user") else "="
    if isinstance(value, Mapping):
        value = value.items()
    elif isinstance(value, (str, bytes)) or not isinstance(value, Iterable) or flag == "user":
        value = [value]
    return [_spell(entry, separator) for entry in value]


@dataclasses.dataclass(frozen=True)
class Policy:
    """A profile's name, and the values of each flag that overrides it."""

    flags: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    def updated(self, limits: Limits | None, settings: Mapping[str, object]) -> Policy:
        """A keyword replaces an earlier value, but for `env`, which adds to it."""
        flags = dict(self.flags)
        for keyword, value in [*limits_as_dict(limits or Limits()).items(), *settings.items()]:
            flag = _FLAGS.get(keyword, keyword.replace("_", "-"))
            if value is not None:
                flags[flag] = (flags.get(flag, []) if flag == "env" else []) + _entries(flag, value)
        return Policy(flags)

    @property
    def profile(self) -> str:
        return ",".join(self.flags.get("profile", ["hardened"]))

    @contextmanager
    def built(self) -> Iterator[c_void_p]:
        with owned(create(lib.asb_policy_new, c_string(self.profile)), lib.asb_policy_free) as made:
            lib.asb_policy_on_notice(made, warn_of_notice, None)
            for flag, entries in self.flags.items():
                for entry in entries if flag != "profile" else ():
                    check(lib.asb_policy_set, made, c_string(flag), c_string(entry))
            yield made
