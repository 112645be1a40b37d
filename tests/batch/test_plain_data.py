"""The decoder of what a solution sends to its test, under seeded mutations of real messages."""

import collections
import contextlib
import decimal
import fractions
import random

from helpers import ROOT

SOURCE = ROOT / "src/runner/grading/harness/plain.py"
SAMPLE = (
    [None, True, -(2**70), 1.5, float("inf"), "é\ud800", b"\xff", bytearray(b"a"), [*range(40)]],
    {(1, 2): {3}, frozenset("a"): 2j, "range": range(1, 9, 2)},
    [collections.deque([1]), decimal.Decimal("1.10"), fractions.Fraction(1, 3), {1: 2}.items()],
)
LEAVES = {type(None), bool, int, float, complex, str, bytes, bytearray, range}
LEAVES |= {decimal.Decimal, fractions.Fraction}
CONTAINERS = {list, tuple, set, frozenset, collections.deque, type(iter([]))}
CONTAINERS |= {type({}.keys()), type({}.values()), type({}.items())}


def is_plain(value):
    if type(value) is dict:
        value = value.items()
    return type(value) in LEAVES or (type(value) in CONTAINERS and all(map(is_plain, value)))


def test_a_message_is_plain_data_or_an_ordinary_exception():
    plain = {}
    exec(f"from __future__ import annotations\n{SOURCE.read_text()}", plain)
    message = plain["encode"](SAMPLE)
    assert plain["decode"](message) == SAMPLE

    chance, decoded = random.Random(0), []
    tags = [*plain["SCALARS"], *plain["CONTAINERS"], b"", b"?"]
    for _ in range(5000):
        tokens = message.split(b"\xff")
        for at in chance.sample(range(len(tokens)), 2):
            tag = chance.choice([tokens[at][:1], chance.choice(tags)])
            tokens[at] = tag + chance.choice([tokens[at], chance.choice(tokens), b" -1"])[1:]
        with contextlib.suppress(Exception):
            decoded.append(plain["decode"](b"\xff".join(tokens)))
    assert len(decoded) > 100 and all(map(is_plain, decoded))
