"""Runs a job's `test` to its end."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

    from .common import (
        BAD_TEST,
        CRASHED,
        INCOMPLETE,
        NO_TESTS,
        PASSED,
        WRONG,
        Ended,
        Harness,
        files_of,
        load,
    )
    from .frameworks import Frameworks


class Scope(dict):  # type: ignore[type-arg]
    """The test's top level. It notes the names that the test defines, and those that it uses."""

    def __init__(self, names: dict[str, Any], fixed: str) -> None:
        self.names = names
        self.fixed = fixed
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        return self.names[name]

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        # A test that starts with the problem's prompt has a stub of the entry point.
        if name != self.fixed or getattr(value, "__module__", None) != "__main__":
            self.names[name] = value

    def __delitem__(self, name: str) -> None:
        del self.names[name]
        self.pop(name, None)


def names_in_functions(code: CodeType) -> set[str]:
    names: set[str] = set()
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            names.update(constant.co_names, names_in_functions(constant))
    return names


class Suite:
    """A test, and what unittest and pytest have reported of it."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.source = harness.fields["test"]
        self.outcomes: list[str] = []  # one for each test of a framework
        self.reported = False
        self.solution_path = ""
        self.frameworks: Frameworks | None = None
        try:
            self.code = harness.compile("test", "test_solution")
        except (SyntaxError, ValueError) as error:
            harness.show(error)
            raise Ended(BAD_TEST) from None

    def run(self, module: ModuleType, fixed: str = "", candidate: Any = None) -> str:
        """Run it in `module`, where it may not redefine `fixed`. Returns the report."""
        self.module = module
        self.scope = Scope(vars(module), fixed)
        try:
            vars(module)["__name__"] = "__main__"
            self.watch_frameworks()
            self.run_top_level()
            self.run_check(candidate)
            self.run_what_it_defined()
        except Ended:
            raise
        except SystemExit:
            return INCOMPLETE
        except BaseException as error:
            outcome = self.outcome_of(error)
            self.harness.show(error)
            return outcome
        if self.reported and not self.outcomes:
            return NO_TESTS
        failures = (BAD_TEST, CRASHED, WRONG, INCOMPLETE)
        return next((outcome for outcome in failures if outcome in self.outcomes), PASSED)

    def is_solutions(self, error: BaseException) -> bool:
        return hasattr(error, "from_solution") or self.solution_path in files_of(error)

    def outcome_of(self, error: BaseException) -> str:
        if self.is_solutions(error):
            return CRASHED
        if isinstance(error, ModuleNotFoundError):
            return BAD_TEST
        return WRONG if isinstance(error, AssertionError) else CRASHED

    def run_top_level(self) -> None:
        try:
            exec(self.code, vars(self.module), self.scope)
        except SystemExit as request:
            # A test may end by exiting: after a framework's report, or in its last line.
            line = request.__traceback__.tb_next.tb_lineno  # type: ignore[union-attr]
            at_end = self.reported or line == len(self.source.rstrip().splitlines())
            if self.is_solutions(request) or not at_end:
                raise
            if request.code and not self.reported:
                self.outcomes.append(WRONG)

    def run_check(self, candidate: Any) -> None:
        """HumanEval's tests define check(candidate), and leave the call to the grader."""
        check = self.scope.get("check")
        if not callable(check) or "check" in self.scope.used | names_in_functions(self.code):
            return
        if candidate is None:
            self.harness.say("the test defines check() and never calls it")
            raise Ended(NO_TESTS)
        check(candidate)

    def load_frameworks(self) -> Frameworks:
        if not self.frameworks:
            load("frameworks")
            self.frameworks = Frameworks(self)
        return self.frameworks

    def watch_frameworks(self) -> None:
        if "unittest" in sys.modules or b"unittest" in self.source:
            self.load_frameworks().watch_unittest()
        if b"pytest" in self.source:
            self.load_frameworks().watch_pytest()

    def run_what_it_defined(self) -> None:
        if self.frameworks or any(name.startswith(("test", "Test")) for name in self.scope):
            self.load_frameworks().run_what_it_defined()
