"""The harness beside the solution: it makes the calls that the tests ask for.

The solution can take this process over. That gains it nothing, since the tests trust no reply.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .common import CRASHED, INCOMPLETE, WRONG, Ended, Harness
    from .plain import Line, NotPlain, decode, encode, leave


def describe(error: BaseException) -> tuple[Any, ...]:
    """The names of its class and that class's bases, and its arguments."""
    try:
        encode(error.args)
        arguments = error.args
    except (NotPlain, RecursionError):
        arguments = (str(error),)
    return ([kind.__name__ for kind in type(error).__mro__], arguments)


def changed_arguments(request: tuple[Any, ...], message: bytes) -> Any:
    try:
        return None if encode(request) == message else request[2:]
    except (NotPlain, RecursionError):
        return None


def encode_three(*encoded: bytes) -> bytes:
    return b"\xff".join((b"t3", *encoded))


def answer(harness: Harness, objects: list[Any], message: bytes) -> bytes:
    """`objects` is the solution's module, and then each instance that the tests have made."""
    request = decode(message)
    owner, name, args, kwargs = request
    function = getattr(objects[owner], name, None)
    if function is None:
        harness.say(f"the solution has no '{name}'")
        raise Ended(CRASHED)
    try:
        value = function(*args, **kwargs)
        if owner == 0 and harness.fields["is_class"]:
            objects.append(value)
            value = len(objects) - 1
        # The value first: a generator has not yet read its arguments, nor changed them.
        returned = encode(value)
        return encode_three(b"sreturned", returned, encode(changed_arguments(request, message)))
    except NotPlain as error:
        harness.say(f"the solution returned a '{error}', which is not plain data")
        raise Ended(WRONG) from None
    except Exception as error:
        harness.show(error)
        return encode(("raised", describe(error), changed_arguments(request, message)))
    except BaseException:
        raise Ended(INCOMPLETE) from None


def main(fields: dict[str, bytes]) -> None:
    harness = Harness(fields)
    line = Line()
    if fields["stdin"]:
        io = sys.modules["io"]
        sys.stdin = io.TextIOWrapper(io.BytesIO(fields["stdin"]), encoding="utf-8")
    try:
        objects = [harness.load_solution()]
        while True:
            line.send(answer(harness, objects, line.receive()))
    except Ended as ended:
        line.send(encode(("ended", ended.args[0], None)))
    except EOFError:
        pass
    leave()
