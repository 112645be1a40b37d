"""Plain data, as it crosses between the tests and the solution.

A message is tokens with the byte 0xff between them, which UTF-8 never holds. A token's first byte
is its type; a container's token has the number of values that follow it. Decoding builds only the
types named here, so what the solution sends can carry no behaviour.
"""

import os
import sys
from os import read, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

MESSAGE_MAX = 256 << 20
COLLECTIONS: dict[type, bytes] = {list: b"l", tuple: b"t", set: b"e", frozenset: b"z"}
VIEWS: dict[type, bytes] = {type({}.keys()): b"K", type({}.values()): b"V", type({}.items()): b"P"}


class NotPlain(Exception):
    """Its argument is the name of the type."""


def encode_into(add: Callable[[bytes], None], value: Any) -> None:
    kind = type(value)
    if kind is int:
        add(b"i%x" % value)
    elif kind is str:
        add(b"s" + value.encode("utf-8", "surrogatepass"))
    elif kind is list and len(value) > 32 and set(map(type, value)) == {int}:
        add(b"I" + b",".join(map(b"%x".__mod__, value)))
    elif kind in COLLECTIONS:
        encode_items(add, COLLECTIONS[kind], value)
    elif kind is float:
        add(b"f%r" % value)
    elif kind is bool or value is None:
        add(b"N" if value is None else b"T" if value else b"F")
    elif kind is dict:
        encode_items(add, b"d", [part for item in value.items() for part in item])
    elif kind is bytes or kind is bytearray:
        add((b"b" if kind is bytes else b"B") + value.hex().encode())
    else:
        encode_unusual(add, value)


def encode_items(add: Callable[[bytes], None], tag: bytes, items: Any) -> None:
    add(b"%b%d" % (tag, len(items)))
    for item in items:
        encode_into(add, item)


def is_from(module: str, name: str, value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def encode_unusual(add: Callable[[bytes], None], value: Any) -> None:
    """A subclass crosses as the value that its base holds, whatever methods it overrides."""
    kind = type(value)
    bases: dict[type, Callable[[Any], Any]] = {
        int: int.__int__,
        float: float.__float__,
        str: str.__str__,
        bytes: lambda value: bytes(memoryview(value)),
        bytearray: lambda value: bytearray(memoryview(value)),
        list: list.copy,
        tuple: lambda value: tuple(tuple.__iter__(value)),
        set: lambda value: set(set.__iter__(value)),
        frozenset: lambda value: frozenset(frozenset.__iter__(value)),
        dict: lambda value: dict(dict.items(value)),
    }
    base = next((base for base in bases if issubclass(kind, base)), None)
    if is_from("collections", "OrderedDict", value):  # its order is not its base's
        encode_into(add, dict(value.items()))
    elif base:
        encode_into(add, bases[base](value))
    elif issubclass(kind, complex):
        encode_items(add, b"c", (value.real, value.imag))
    elif kind is range:
        encode_items(add, b"r", (value.start, value.stop, value.step))
    elif kind in VIEWS:
        encode_items(add, VIEWS[kind], value)
    elif is_from("collections", "deque", value):
        encode_items(add, b"q", value)
    elif is_from("decimal", "Decimal", value):
        encode_items(add, b"D", (str(value),))
    elif is_from("fractions", "Fraction", value):
        encode_items(add, b"Q", (value.numerator, value.denominator))
    elif is_from("numpy", "generic", value) or is_from("numpy", "ndarray", value):
        encode_into(add, value.tolist())
    elif hasattr(kind, "__next__"):
        encode_items(add, b"g", list(value))
    else:
        raise NotPlain(kind.__name__)


def encode(value: Any) -> bytes:
    tokens: list[bytes] = []
    encode_into(tokens.append, value)
    return b"\xff".join(tokens)


SCALARS: dict[bytes, Callable[[bytes], Any]] = {
    b"i": lambda text: int(text, 16),
    b"I": lambda text: [int(number, 16) for number in text.split(b",")],
    b"s": lambda text: text.decode("utf-8", "surrogatepass"),
    b"f": float,
    b"N": lambda _: None,
    b"T": lambda _: True,
    b"F": lambda _: False,
    b"b": lambda text: bytes.fromhex(text.decode()),
    b"B": lambda text: bytearray.fromhex(text.decode()),
}
CONTAINERS: dict[bytes, Callable[[list[Any]], Any]] = {
    b"l": list,
    b"t": tuple,
    b"e": set,
    b"z": frozenset,
    b"g": iter,
    b"d": lambda items: {items[at]: items[at + 1] for at in range(0, len(items), 2)},
    b"c": lambda items: complex(*items),
    b"r": lambda items: range(*items),
    b"K": lambda items: dict.fromkeys(items).keys(),
    b"V": lambda items: dict(enumerate(items)).values(),
    b"P": lambda items: dict(items).items(),
    b"q": lambda items: __import__("collections").deque(items),
    b"D": lambda items: __import__("decimal").Decimal(*items),
    b"Q": lambda items: __import__("fractions").Fraction(*items),
}


def decode_next(tokens: Iterator[bytes]) -> Any:
    token = next(tokens)
    tag = token[:1]
    if tag in SCALARS:
        return SCALARS[tag](token[1:])
    return CONTAINERS[tag]([decode_next(tokens) for _ in range(int(token[1:]))])


def decode(message: bytes) -> Any:
    return decode_next(iter(message.split(b"\xff")))


class Line:
    """The way to the other sandbox, which takes over stdin and stdout. Prints go to stderr."""

    def __init__(self) -> None:
        self.in_fd, self.out_fd = os.dup(0), os.dup(1)
        os.close(0)
        os.open(os.devnull, os.O_RDONLY)
        os.dup2(2, 1)

    def send(self, message: bytes) -> None:
        rest = memoryview(len(message).to_bytes(8, "big") + message)
        while rest:
            rest = rest[write(self.out_fd, rest) :]

    def receive(self) -> bytes:
        """The sides take turns, so no read goes past a message. Raises EOFError, OverflowError."""
        data, size = bytearray(), 8
        while len(data) < size:
            chunk = read(self.in_fd, 4096 if size == 8 else 1 << 16)
            if not chunk:
                raise EOFError
            data += chunk
            if len(data) >= 8:
                size = 8 + int.from_bytes(data[:8], "big")
            if size > MESSAGE_MAX:
                raise OverflowError
        return bytes(data[8:size])


def leave() -> None:
    """End at once: nothing that is left to run can change the outcome."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except BaseException:
            pass
    os._exit(0)
