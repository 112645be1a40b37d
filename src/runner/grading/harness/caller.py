"""The harness beside the tests: it stands in for the entry point, and gives the outcome.

None of the solution's code runs here, and each reply from its sandbox is hostile input.
"""

import sys
from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .common import (
        BAD_SYNTAX,
        BAD_TEST,
        CANDIDATE_GONE,
        CRASHED,
        INCOMPLETE,
        NO_TESTS,
        NOT_APART,
        PASSED,
        TOO_LARGE,
        WRONG,
        Ended,
        Harness,
        load,
        new_module,
    )
    from .expected import run_case
    from .plain import Line, NotPlain, decode, encode, leave
    from .suite import Suite

BUILTINS = vars(sys.modules["builtins"])


def update(ours: Any, theirs: Any) -> Any:
    """Make an argument what the function left it, in place where its type allows."""
    if isinstance(ours, (list, tuple)) and isinstance(theirs, (list, tuple)):
        merged = [*map(update, ours, theirs), *theirs[len(ours) :]]
        if isinstance(ours, list) and isinstance(theirs, list):
            ours[:] = merged
            return ours
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        items = {key: update(ours.get(key), value) for key, value in theirs.items()}
        ours.clear()
        for key, value in items.items():
            ours[key] = value
        return ours
    elif type(ours) is type(theirs) and type(ours).__name__ in ("set", "bytearray", "deque"):
        ours.clear()
        (ours.update if isinstance(ours, set) else ours.extend)(theirs)
        return ours
    return theirs


class Names(dict):  # type: ignore[type-arg]
    """The tests' built-ins. A name that they lack comes from `helpers`, never from the solution."""

    def __init__(self, caller: "Caller") -> None:
        super().__init__(BUILTINS, candidate=caller.candidate)
        self.caller = caller
        self.helpers: dict[str, Any] = {}
        self.lacking: list[str] = []

    def load_helpers(self) -> None:
        harness = self.caller.harness
        self.helpers.update(__name__="helpers", __builtins__=BUILTINS)
        try:
            try:
                code = harness.compile("helpers", "helpers")
            except IndentationError:  # a prompt may end with a bare `def` line
                harness.fields["helpers"] += b"\n" + b" " * 32 + b"pass"
                code = harness.compile("helpers", "helpers")
            exec(code, self.helpers)
        except Exception as error:
            harness.show(error)
            self.caller.end(BAD_TEST)
        self.helpers[self.caller.name] = self.caller.entry

    def __missing__(self, name: str) -> Any:
        if not self.helpers:
            self.load_helpers()
        if name in self.helpers:
            return self.setdefault(name, self.helpers[name])
        # Tests lean on the imports of the solution that they were written for.
        if name in getattr(sys, "stdlib_module_names", ("math", "re", "sys", "collections")):
            return self.setdefault(name, __import__(name))
        self.lacking.append(name)
        raise KeyError(name)


class Caller:
    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.line = Line()
        self.lock = allocate_lock()
        self.calls = 0
        self.name, _, self.method = harness.text("entry_point").partition(".")
        self.entry = self.remote_class() if self.method else self.remote_function(0, self.name)
        self.candidate = self.call_method if self.method else self.entry
        self.module = new_module("solution", "")
        vars(self.module).update({self.name: self.entry, "__builtins__": Names(self)})

    def end(self, outcome: str) -> NoReturn:  # type: ignore[misc]
        """Not by an exception, which a test could catch."""
        self.harness.report(outcome)
        leave()

    def remote_function(self, owner: int, name: str) -> Any:
        def function(*args: Any, **kwargs: Any) -> Any:
            return self.call(owner, name, args, kwargs)

        function.__name__ = function.__qualname__ = name
        return function

    def remote_class(self) -> type:
        def construct(instance: Any, *args: Any, **kwargs: Any) -> None:
            instance._number = self.call(0, self.name, args, kwargs)

        def method(instance: Any, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            return self.remote_function(instance._number, name)

        return type(self.name, (), {"__init__": construct, "__getattr__": method})

    def call_method(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.entry(), self.method)(*args, **kwargs)

    def exchange(self, request: tuple[Any, ...]) -> bytes:
        try:
            message = encode(request)
        except NotPlain as error:
            self.harness.say(f"the test passes a '{error}', which is not plain data")
            self.end(NOT_APART)
        with self.lock:
            self.calls += 1
            try:
                self.line.send(message)
                return self.line.receive()
            except (EOFError, BrokenPipeError):
                self.end(CANDIDATE_GONE)
            except OverflowError:
                self.end(TOO_LARGE)

    def call(self, owner: int, name: str, args: Any, kwargs: Any) -> Any:
        reply = self.exchange((owner, name, args, kwargs))
        try:
            kind, value, changed = decode(reply)
            if kind == "ended" and value in (WRONG, INCOMPLETE, CRASHED, BAD_SYNTAX):
                self.end(value)
            if changed is not None:
                update((args, kwargs), changed)
            if kind == "returned":
                return value
            error = self.exception(*value)
        except Exception:
            self.harness.say("the solution's reply is malformed")
            self.end(CRASHED)
        raise error

    def exception(self, names: list[str], arguments: tuple[Any, ...]) -> Exception:
        """Of the nearest class that the tests know, under the name that the solution gave it."""
        own = vars(self.module)
        known = {**BUILTINS, **own["__builtins__"].helpers, **own}
        base: type[Exception] = Exception
        for kind in map(known.get, names):
            if isinstance(kind, type) and issubclass(kind, Exception):
                base = kind
                break
        # These would end a test's loop, or skip the test, as if all were well.
        is_ours = base.__module__ in ("builtins", "__main__", "helpers")
        if not is_ours or issubclass(base, (StopIteration, StopAsyncIteration)):
            base = RuntimeError
        if base.__name__ != names[0]:
            base = type(names[0], (base,), {"__module__": "solution"})
        try:
            error = base(*arguments)
        except TypeError:
            error = base.__new__(base, *arguments)
        vars(error)["from_solution"] = True
        return error

    def run_test(self) -> str:
        sys.modules["__main__"] = self.module
        outcome = Suite(self.harness).run(self.module, self.name, self.candidate)
        lacking = vars(self.module)["__builtins__"].lacking
        if outcome == CRASHED and lacking:
            self.harness.say(f"the test uses '{lacking[-1]}', which it does not define")
            return NOT_APART
        if outcome == PASSED and self.calls == 0:
            self.harness.say(f"the test never called '{self.name}'")
            return NO_TESTS
        return outcome


def main(fields: dict[str, bytes]) -> None:
    caller = Caller(Harness(fields))
    load("suite" if "test" in fields else "expected")
    try:
        caller.end(
            caller.run_test() if "test" in fields else run_case(caller.harness, caller.candidate)
        )
    except Ended as ended:
        caller.end(ended.args[0])
