"""Runs the tests that a job's `test` only defines, and takes unittest's and pytest's reports."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .common import BAD_TEST, CRASHED, INCOMPLETE, PASSED, WRONG
    from .suite import Suite, names_in_functions


def needs_arguments(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return not code or code.co_argcount > len(function.__defaults__ or ())


def is_test_case(value: Any) -> bool:
    unittest = sys.modules.get("unittest")
    return bool(unittest and isinstance(value, type) and issubclass(value, unittest.TestCase))


class Frameworks:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.watches_pytest = self.ran_pytest = False

    def run_what_it_defined(self) -> None:
        called_within = names_in_functions(self.suite.code)
        functions, cases, for_pytest = [], [], False
        for name, value in self.suite.scope.items():
            if getattr(value, "__module__", None) != "__main__" or name == self.suite.scope.fixed:
                continue
            if is_test_case(value):
                cases.append(value)
            elif name in self.suite.scope.used:
                continue
            elif isinstance(value, type):
                for_pytest |= name.startswith("Test") and name not in called_within
            elif name.startswith("test") and not needs_arguments(value):
                functions.append(value)
            elif name.startswith("test"):
                for_pytest |= name not in called_within

        for_pytest |= bool(functions) and b"pytest" in self.suite.source
        if for_pytest and not self.ran_pytest:
            self.watch_pytest()
            sys.modules["pytest"].main(
                ["-qs", "-p", "no:cacheprovider", self.suite.module.__file__]
            )
        if self.ran_pytest:
            return
        if cases and not self.suite.reported:
            unittest = sys.modules["unittest"]
            load = unittest.defaultTestLoader.loadTestsFromTestCase
            unittest.TextTestRunner().run(unittest.TestSuite(map(load, cases)))
        for function in functions:
            returned = function()
            if hasattr(returned, "__await__"):
                __import__("asyncio").run(returned)

    def watch_unittest(self) -> None:
        import unittest

        names = vars(self.suite.module)
        for name, value in list(names.items()):  # the solution's own tests do not count
            if name == "load_tests" or (is_test_case(value) and value.__module__ == "solution"):
                del names[name]
        run = unittest.TextTestRunner.run

        def run_and_note(runner: Any, tests: Any) -> Any:
            result = run(runner, tests)
            self.note_unittest(result)
            return result

        unittest.TextTestRunner.run = run_and_note  # type: ignore[assignment]

    def note_unittest(self, result: Any) -> None:
        self.suite.reported = True
        self.suite.outcomes += [PASSED] * (result.testsRun > len(result.skipped))
        self.suite.outcomes += [WRONG] * len(result.failures + result.unexpectedSuccesses)
        self.suite.outcomes += [CRASHED] * len(result.errors)
        self.suite.outcomes += [INCOMPLETE] * result.shouldStop
        # Only a decorator's skip is the test's own choice: the solution can raise SkipTest too.
        for test, _ in result.skipped:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            if not any(getattr(part, "__unittest_skip__", False) for part in (test, method)):
                self.suite.outcomes.append(INCOMPLETE)

    def watch_pytest(self) -> None:
        """Have pytest report here, and take the test's file for a module that is loaded."""
        if self.watches_pytest:
            return
        self.watches_pytest = True
        pytest: Any = __import__("pytest")
        folder = self.suite.harness.folder or __import__("tempfile").mkdtemp()
        name = os.path.basename(self.suite.code.co_filename)
        path = self.suite.module.__file__ = os.path.join(folder, name)
        with open(path, "wb") as file:
            file.write(self.suite.source)
        sys.modules[name[:-3]] = self.suite.module
        main = pytest.main

        def main_with_report(args: Any = None, plugins: Any = None) -> Any:
            self.suite.reported = self.ran_pytest = True
            return main(args, [*(plugins or ()), PytestReport(self.suite)])

        pytest.main = main_with_report


class PytestReport:
    """The plug-in through which pytest reports to a Suite."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.unfinished = 0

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
