"""What every harness needs: a way to report, and to load the solution.

A harness is some of the files of this folder, run in one namespace by the script that bytecode.c
writes. Each graded job pays for what it loads, so a file is loaded only when needed, and imports
only what the interpreter has already. Annotations are never evaluated.
"""

import os
import sys
from os import getpid, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

    def load(name: str) -> None:
        """Run one more file of this folder. The script defines it."""


# The functions below get built-ins that the solution cannot replace.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

# The reports, as harness.h names them.
STARTED = "s"
PASSED = "p"
WRONG = "w"
INCOMPLETE = "i"
CRASHED = "r"
BAD_SYNTAX = "c"
TOO_LARGE = "o"
BAD_TEST = "t"
NO_TESTS = "n"
NOT_APART = "a"
CANDIDATE_GONE = "g"

print_exception = sys.excepthook


class Ended(BaseException):
    """The outcome is known. Its argument is the report."""


class Harness:
    """One run. `fields` is what the host sent, all as bytes."""

    def __init__(self, fields: dict[str, bytes]) -> None:
        self.fields = fields
        self.pid = getpid()
        self.report_fd = os.dup(2)  # the solution may close or redirect stderr
        self.folder = os.getcwd() if fields["may_write"] else ""
        self.unwritten: dict[str, bytes] = {}
        try:
            os.unlink(sys.argv[0])  # it holds the test
        except OSError:
            pass
        self.report(STARTED)

    def text(self, name: str) -> str:
        return self.fields.get(name, b"").decode()

    def report(self, outcome: str) -> None:
        if getpid() == self.pid:  # a fork that gets here has not run the whole test
            write(self.report_fd, self.fields["mark"] + outcome.encode())

    def say(self, text: str) -> None:
        write(self.report_fd, f"agent-sandbox: {text}\n".encode(errors="replace"))

    def compile(self, field: str, name: str) -> CodeType:
        """Compile a field as the file NAME.py, or another name if the job has brought that."""
        while os.path.lexists(f"{name}.py"):
            name += "_"
        path = os.path.abspath(f"{name}.py")
        self.unwritten[path] = self.fields[field]
        code: CodeType = compile(self.fields[field], path, "exec", dont_inherit=True, optimize=0)
        return code

    def write_source(self, path: str) -> None:
        """Put a source where tracebacks, `inspect` and `multiprocessing` look for it."""
        if self.folder and path in self.unwritten:
            try:
                with open(path, "xb", buffering=0) as file:
                    file.write(self.unwritten.pop(path))
            except OSError:
                pass

    def show(self, error: BaseException) -> None:
        """Print a traceback without the harness's own frames at either end."""
        for path in list(self.unwritten):
            self.write_source(path)
        first = error.__traceback__
        while first and first.tb_frame.f_globals is globals():
            first = first.tb_next
        last = first
        while last and last.tb_next and last.tb_next.tb_frame.f_globals is not globals():
            last = last.tb_next
        if last:
            last.tb_next = None
        print_exception(type(error), error.with_traceback(first), first)

    def load_solution(self) -> ModuleType:
        """Run the code as an imported module, so that its own `__main__` block stays out."""
        try:
            code = self.compile("code", "solution")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self.show(error)
            raise Ended(BAD_SYNTAX) from None
        self.write_source(code.co_filename)
        module = new_module(os.path.basename(code.co_filename)[:-3], code.co_filename)
        sys.modules["__main__"] = module
        sys.argv[0] = code.co_filename
        try:
            exec(code, vars(module))
        except SystemExit:
            raise Ended(INCOMPLETE) from None
        except BaseException as error:
            self.show(error)
            raise Ended(CRASHED) from None
        return module


def new_module(name: str, path: str) -> ModuleType:
    module = sys.modules[name] = type(sys)(name)
    vars(module).update(__file__=path, __builtins__=sys.modules["builtins"])
    return module


def files_of(error: BaseException) -> list[Any]:
    """The file of each frame that the exception passed through, from the outermost."""
    files, entry = [], error.__traceback__
    while entry:
        files.append(entry.tb_frame.f_code.co_filename)
        entry = entry.tb_next
    return files
