"""Runs one case with `args`, and compares what was returned with `expected`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .common import BAD_TEST, CRASHED, PASSED, WRONG, Harness

# What the Python binding writes for a value that JSON would change: {"$python": [TYPE, VALUE]}.
TYPES: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "bytes": bytes.fromhex,
    "int": lambda text: int(text, 16),
    "complex": lambda parts: complex(*parts),
}


def long_int(text: str) -> int:
    """int() refuses more than 4300 digits."""
    if len(text) <= 4000:
        return int(text)
    low = int(text[-4000:])
    return long_int(text[:-4000].replace("-", "-0")) * 10**4000 + (-low if "-" in text else low)


class JsonRules:
    """What the C scanner asks of a decoder. Importing `json` takes longer than most cases."""

    strict = False
    object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = staticmethod(long_int)

    @staticmethod
    def object_hook(members: dict[str, Any]) -> Any:
        if list(members) != ["$python"]:
            return members
        kind, value = members["$python"]
        return TYPES[kind](value)


def json_key(key: Any) -> Any:
    if key is None or isinstance(key, bool):
        return {None: "null", True: "true", False: "false"}[key]
    return str(key) if isinstance(key, (int, float)) else key


def matches(got: Any, expected: Any, tolerance: float) -> bool:
    """Python's ==, less the differences that JSON cannot spell."""
    if type(expected) is list and isinstance(got, (list, tuple)):
        return len(got) == len(expected) and (
            got == expected or all(matches(got[i], e, tolerance) for i, e in enumerate(expected))
        )
    if type(expected) is tuple and isinstance(got, tuple):
        return matches(got, list(expected), tolerance)
    if type(expected) is list and isinstance(got, (set, frozenset)):
        members = [tuple(item) if type(item) is list else item for item in expected]
        return len(got) == len(members) and all(member in members for member in got)
    if isinstance(expected, dict) and isinstance(got, dict):
        spelled = got if got.keys() == expected.keys() else {json_key(k): got[k] for k in got}
        return (len(got), spelled.keys()) == (len(expected), expected.keys()) and all(
            matches(spelled[key], expected[key], tolerance) for key in expected
        )
    if got == expected:
        return True
    if not all(type(number) in (int, float) for number in (got, expected)):
        return False
    if got != got or expected != expected:
        return bool(got != got and expected != expected)
    if type(got) is int and type(expected) is int:
        return False
    try:
        return tolerance > 0 and abs(got - expected) / max(1, abs(expected)) <= tolerance
    except OverflowError:
        return False


def run_case(harness: Harness, candidate: Any) -> str:
    scan = __import__("_json").make_scanner(JsonRules)
    try:
        args, expected = (scan(harness.text(name), 0)[0] for name in ("args", "expected"))
    except Exception as error:
        harness.show(error)
        return BAD_TEST
    try:
        got = candidate(**args) if isinstance(args, dict) else candidate(*args)
    except Exception:  # the solution's sandbox has printed it
        return CRASHED
    if matches(got, expected, float(harness.fields["tolerance"])):
        return PASSED
    try:
        harness.say(f"the solution returned {got!r:.1000}")
    except ValueError:  # an integer too long to print
        pass
    return WRONG
