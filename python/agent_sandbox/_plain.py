"""Spells a case's `args` and `expected` in JSON, without losing the types that JSON lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def _tagged(kind: str, value: object) -> object:
    return {"$python": [kind, value]}


def _spelled(value: Any) -> object:
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return _tagged(kind.__name__, _spelled(list(value)))
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value) and "$python" not in value:
            return {key: _spelled(item) for key, item in value.items()}
        return _tagged("dict", _spelled([[key, item] for key, item in value.items()]))
    if isinstance(value, (bytes, bytearray)):
        return _tagged("bytes", value.hex())
    if isinstance(value, complex):
        return _tagged("complex", [value.real, value.imag])
    if isinstance(value, int) and value.bit_length() > 4096:  # str() may refuse it
        return _tagged("int", hex(value))
    return value


def spell_case(case: Any) -> Any:
    if not isinstance(case, Mapping):
        return case
    case = dict(case)
    if isinstance(case.get("args"), tuple):
        case["args"] = list(case["args"])
    for key in case.keys() & {"args", "expected"}:
        case[key] = _spelled(case[key])
    return case
