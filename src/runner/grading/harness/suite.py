"""Runs a job's `test` to its end, with the tests that it defines and leaves to a framework."""

import os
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
    )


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


def needs_arguments(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return not code or code.co_argcount > len(function.__defaults__ or ())


def is_test_case(value: Any) -> bool:
    unittest = sys.modules.get("unittest")
    return bool(unittest and isinstance(value, type) and issubclass(value, unittest.TestCase))


class Suite:
    """A test, and what unittest and pytest have reported of it."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.source = harness.fields["test"]
        self.outcomes: list[str] = []  # one for each test of a framework
        self.reported = False
        self.solution_path = ""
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
            self.prepare()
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

    def prepare(self) -> None:
        names = vars(self.module)
        names["__name__"] = "__main__"
        if "unittest" in sys.modules or b"unittest" in self.source:
            for name, value in list(names.items()):  # the solution's own tests do not count
                if name == "load_tests" or (is_test_case(value) and value.__module__ == "solution"):
                    del names[name]
            self.watch_unittest()
        if b"pytest" in self.source:
            self.watch_pytest()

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

    def run_what_it_defined(self) -> None:
        called_within = names_in_functions(self.code)
        functions, cases, for_pytest = [], [], False
        for name, value in self.scope.items():
            if getattr(value, "__module__", None) != "__main__" or name == self.scope.fixed:
                continue
            if is_test_case(value):
                cases.append(value)
            elif name in self.scope.used:
                continue
            elif isinstance(value, type):
                for_pytest |= name.startswith("Test") and name not in called_within
            elif name.startswith("test") and not needs_arguments(value):
                functions.append(value)
            elif name.startswith("test"):
                for_pytest |= name not in called_within

        for_pytest |= bool(functions) and b"pytest" in self.source
        if for_pytest and not self.ran_pytest:
            self.watch_pytest()
            sys.modules["pytest"].main(["-qs", "-p", "no:cacheprovider", self.module.__file__])
        if self.ran_pytest:
            return
        if cases and not self.reported:
            unittest = sys.modules["unittest"]
            load = unittest.defaultTestLoader.loadTestsFromTestCase
            unittest.TextTestRunner().run(unittest.TestSuite(map(load, cases)))
        for function in functions:
            returned = function()
            if hasattr(returned, "__await__"):
                __import__("asyncio").run(returned)

    def watch_unittest(self) -> None:
        import unittest

        run = unittest.TextTestRunner.run

        def run_and_note(runner: Any, tests: Any) -> Any:
            result = run(runner, tests)
            self.note_unittest(result)
            return result

        unittest.TextTestRunner.run = run_and_note  # type: ignore[assignment]

    def note_unittest(self, result: Any) -> None:
        self.reported = True
        self.outcomes += [PASSED] * (result.testsRun > len(result.skipped))
        self.outcomes += [WRONG] * len(result.failures + result.unexpectedSuccesses)
        self.outcomes += [CRASHED] * len(result.errors)
        self.outcomes += [INCOMPLETE] * result.shouldStop
        # Only a decorator's skip is the test's own choice: the solution can raise SkipTest too.
        for test, _ in result.skipped:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            if not any(getattr(part, "__unittest_skip__", False) for part in (test, method)):
                self.outcomes.append(INCOMPLETE)

    ran_pytest = watches_pytest = False

    def watch_pytest(self) -> None:
        """Have pytest report here, and take the test's file for a module that is loaded."""
        if self.watches_pytest:
            return
        self.watches_pytest = True
        pytest: Any = __import__("pytest")
        folder = self.harness.folder or __import__("tempfile").mkdtemp()
        name = os.path.basename(self.code.co_filename)
        path = self.module.__file__ = os.path.join(folder, name)
        with open(path, "wb") as file:
            file.write(self.source)
        sys.modules[name[:-3]] = self.module
        main = pytest.main

        def main_with_report(args: Any = None, plugins: Any = None) -> Any:
            return main(args, [*(plugins or ()), PytestReport(self)])

        pytest.main = main_with_report


class PytestReport:
    """The plug-in through which pytest reports to a Suite."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.unfinished = 0
        suite.reported = suite.ran_pytest = True

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Leave out what the solution defined, whose names may start with `test` too."""
        items[:] = [
            item
            for item in items
            if getattr(item, "module", None) is not self.suite.module
            or (item.cls.__name__ if item.cls else item.originalname) in self.suite.scope
        ]

    def pytest_collectreport(self, report: Any) -> None:
        self.suite.outcomes += [BAD_TEST] * report.failed

    def pytest_collection_finish(self, session: Any) -> None:
        self.unfinished = len(session.items)

    def pytest_runtest_logfinish(self) -> None:
        self.unfinished -= 1

    def pytest_exception_interact(self, call: Any) -> None:
        error = call.excinfo.value
        kind = "" if self.suite.is_solutions(error) else type(error).__name__
        known = {"Failed": WRONG, "FixtureLookupError": BAD_TEST}
        self.suite.outcomes.append(known.get(kind) or self.suite.outcome_of(error))

    def pytest_runtest_logreport(self, report: Any) -> None:
        # Only a mark's skip is the test's own choice: the solution can call pytest.skip() too.
        marked = any(mark in report.keywords for mark in ("skip", "skipif", "xfail"))
        if report.failed:
            self.suite.outcomes.append(WRONG)
        elif report.skipped and not marked:
            self.suite.outcomes.append(INCOMPLETE)
        elif report.passed and report.when == "call":
            self.suite.outcomes.append(PASSED)

    def pytest_sessionfinish(self) -> None:
        self.suite.outcomes += [INCOMPLETE] * (self.unfinished > 0)
