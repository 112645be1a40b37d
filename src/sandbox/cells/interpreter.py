"""The program that runs cells inside an open sandbox, as a notebook's kernel does.

Each request arrives on standard input as a line "NUMBER CODE_SIZE ENV_SIZE",
the code, and NAME=VALUE entries that each end in a NUL. Standard output and
error stay the cell's own, so that what C code and child processes write keeps
its order and survives a crash, with no thread to pump it. Events travel inside
those streams, as the packets that packet.h describes.

It needs Python 3.8 and its standard library, since it runs in the user's image.
"""

from __future__ import annotations

import _thread
import ast
import builtins
import contextlib
import importlib
import importlib.machinery
import io
import linecache
import os
import re
import signal
import site
import sys
import traceback
import types

TYPE_CHECKING = False  # importing typing would add a fifth to the start
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any

READY, STARTED, BEGIN, OUTPUT, VALUE, ERROR, END = b"RSBOVEZ"
RICH_FORMATS = ("html", "markdown", "latex", "svg", "png", "jpeg")
FIELDS = ("text", *RICH_FORMATS, "data", "chart", "name", "message", "traceback")
MIME_TYPES = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
}
PART_BYTES = 4000  # a packet within PIPE_BUF is never split by another writer
EXTRA_BYTES = 1 << 20  # as in extras.h
SAVED_IMAGES = 20  # shown for one cell, which may be converting thousands
ESCAPE = r"(?m)(^|=)\s*[%!?]|\?\s*$"
CO_COROUTINE = 0x80
OWN_FILE = sys._getframe().f_code.co_filename


class Events:
    """Sends events to the host, on descriptors that a cell's redirections leave alone."""

    def __init__(self, marker: bytes) -> None:
        self.marker = marker
        self.pid = os.getpid()
        self.stdout_fd, self.stderr_fd = os.dup(1), os.dup(2)
        self.lock = _thread.allocate_lock()

    def send(self, fd: int, tag: int, body: bytes = b"") -> None:
        os.write(fd, self.marker + bytes([tag]) + len(body).to_bytes(2, "big") + body)

    def emit(self, event: int, fields: Mapping[str, str | bytes] | None = None) -> None:
        if os.getpid() != self.pid:
            return  # a forked child's packets would mix with ours
        flush_streams()
        with self.lock:
            os.set_blocking(self.stdout_fd, True)  # a child, such as node, may have changed it
            if fields:
                self.send(self.stdout_fd, BEGIN)  # drops an event that an interrupt cut short
            for name, value in (fields or {}).items():
                data = value.encode("utf-8", "replace") if isinstance(value, str) else value
                for at in range(0, len(data), PART_BYTES):
                    self.send(self.stdout_fd, FIELDS.index(name), data[at : at + PART_BYTES])
            self.send(self.stdout_fd, event)

    def end_cell(self) -> None:
        """Mark both streams, so that the host knows it has all that the cell wrote."""
        self.emit(END)
        os.set_blocking(self.stderr_fd, True)
        self.send(self.stderr_fd, END)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # a cell may have closed or replaced it
            stream.flush()


def is_figure(value: object) -> bool:
    figures = sys.modules.get("matplotlib.figure")
    return figures is not None and isinstance(value, figures.Figure)


def represent(value: Any) -> dict[str, str | bytes]:
    """The value in each format that it offers through Jupyter's _repr_*_ methods."""
    formats: dict[str, str | bytes] = {"text": repr(value)}
    if is_figure(value):
        png = io.BytesIO()
        value.savefig(png, format="png", bbox_inches="tight")
        return {**formats, "png": png.getvalue()}
    with contextlib.suppress(Exception):
        bundle = type(value)._repr_mimebundle_(value, include=None, exclude=None)
        formats = {**from_bundle(bundle[0] if isinstance(bundle, tuple) else bundle), **formats}
    for name in RICH_FORMATS:
        # Asked of the type: a class, a mock or a proxy would claim to have them all.
        method = getattr(type(value), f"_repr_{name}_", None)
        with contextlib.suppress(Exception):  # the text is still worth having
            data = method(value) if method else None
            if isinstance(data, tuple):
                data = data[0]
            if isinstance(data, str) and name in ("png", "jpeg"):
                data = importlib.import_module("base64").b64decode(data)
            if isinstance(data, (str, bytes)):
                formats[name] = data
    return formats


def plain_value(value: Any, pandas: Any) -> object:
    """One value of a data frame, as JSON can hold it."""
    if isinstance(value, sys.modules["numpy"].generic):
        value = value.item()
    if value is None or value is pandas.NaT or value is getattr(pandas, "NA", None):
        return None
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, (list, tuple, sys.modules["numpy"].ndarray)):
        return [plain_value(item, pandas) for item in value]
    if isinstance(value, dict):
        return {str(key): plain_value(item, pandas) for key, item in value.items()}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def as_extra(name: str, value: object) -> dict[str, str | bytes]:
    """The value as a format of JSON, if it is small enough."""
    text = importlib.import_module("json").dumps(value, ensure_ascii=False, separators=(",", ":"))
    data = text.encode("utf-8", "replace")
    return {name: data} if len(data) <= EXTRA_BYTES else {}


def frame_data(value: Any) -> dict[str, str | bytes]:
    """The format `data`, for a data frame that is small enough: its columns, as JSON."""
    pandas: Any = sys.modules.get("pandas")
    with contextlib.suppress(Exception):  # the other formats are still worth having
        if isinstance(value, pandas.DataFrame) and 2 * value.size <= EXTRA_BYTES:
            columns = plain_value({name: cells.tolist() for name, cells in value.items()}, pandas)
            return as_extra("data", columns)
    return {}


def describe(error: BaseException) -> dict[str, str]:
    """The name, message and traceback of an error, without this program's frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != OWN_FILE]
    try:
        message = str(error)
    except Exception:
        message = "<the exception cannot be printed>"
    return {"name": type(error).__name__, "message": message, "traceback": "".join(report.format())}


def run_shell(command: str) -> int:
    import subprocess

    flush_streams()
    status = subprocess.call(command, shell=True)
    notice_new_modules()
    return status


class UsageError(SyntaxError):
    """A magic that cannot run. IPython's error has this name."""


def translate_escape(line: str) -> str | None:
    """Python for the notebook escapes that models write most, or None for any other line."""
    found = re.fullmatch(r"(\s*)(!|%(?=pip\b|matplotlib\b))(.*)", line.rstrip())
    if not found:
        return None
    indent, kind, command = found.groups()
    if kind == "%" and command.startswith("matplotlib"):
        return f"{indent}pass"
    return f"{indent}_exit_code = __shell__({command!r})"


def parse_python(code: str, filename: str) -> ast.Module:
    tree: Any = compile(code, filename, "exec", ast.PyCF_ONLY_AST, True)
    assert isinstance(tree, ast.Module)
    return tree


def parse(code: str, filename: str) -> ast.Module:
    """Parse a cell without IPython.

    Only a line that Python rejects is tried as an escape, never a string's.
    """
    lines = code.split("\n")
    while True:
        try:
            return parse_python("\n".join(lines), filename)
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            python = translate_escape(lines[at]) if 0 <= at < len(lines) else None
            if python is None:
                if 0 <= at < len(lines) and lines[at].lstrip().startswith("%"):
                    raise UsageError("magics need IPython, which is not in the sandbox") from None
                raise
            lines[at] = python


def is_silenced(statement: ast.stmt, lines: list[str]) -> bool:
    """Whether a semicolon follows it, which in a notebook hides its value."""
    last_line = lines[(statement.end_lineno or 1) - 1].encode()
    return last_line[statement.end_col_offset :].lstrip().startswith(b";")


@contextlib.contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class ImportHooks:
    """Adapts a module once it is loaded, so that none is imported before a cell asks for it."""

    def __init__(self, hooks: Mapping[str, Callable[[Any], object]]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        if name not in self.hooks:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_adapt(module: Any) -> None:
            load(module)
            self.hooks[name](module)

        spec.loader.exec_module = load_and_adapt
        return spec


def from_bundle(bundle: Mapping[str, Any]) -> dict[str, str | bytes]:
    """The formats in one of Jupyter's MIME bundles."""
    formats: dict[str, str | bytes] = {}
    for mime_type, name in MIME_TYPES.items():
        data = bundle.get(mime_type)
        if isinstance(data, str) and name in ("png", "jpeg"):
            data = importlib.import_module("base64").b64decode(data)
        if isinstance(data, (str, bytes)):
            formats[name] = data
    return formats


def start_ipython(interpreter: Interpreter) -> Any:
    """IPython's shell over the cells' variables. It runs magics, while we still run the cells."""
    publishing: Any = importlib.import_module("IPython.core.displaypub")
    shells: Any = importlib.import_module("IPython.core.interactiveshell")

    class Publisher(publishing.DisplayPublisher):  # type: ignore[misc]
        def publish(self, data: Mapping[str, Any], *_: object, **__: object) -> None:
            formats = from_bundle(data)
            if formats:
                interpreter.events.emit(OUTPUT, formats)

        def clear_output(self, wait: bool = False) -> None:
            pass

    class Shell(shells.InteractiveShell):  # type: ignore[misc]
        def system(self, command: str) -> None:
            self.user_ns["_exit_code"] = run_shell(self.var_expand(command, depth=1))

        def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
            return None, "agg"  # figures are returned already

        def init_virtualenv(self) -> None:
            pass

    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.cache_size = 0
    # IPython wants a folder for its profile, and the home may be the user's project.
    folder = importlib.import_module("tempfile").mkdtemp(prefix="ipython-")
    variables = dict(interpreter.main.__dict__)
    shell = Shell.instance(
        config=config, ipython_dir=folder, user_module=interpreter.main, display_pub_class=Publisher
    )
    for name in ("_", "exit", "quit"):  # they would hide the built-in ones
        shell.user_ns.pop(name, None)
    shell.user_ns.update(variables)  # IPython sets names such as In, Out and open
    return shell


class Interpreter:
    """The variables that last from cell to cell, and the running of one cell."""

    def __init__(self, events: Events, charts_source: bytes) -> None:
        self.events = events
        self.extras = bool(charts_source)  # see extras.h
        self.charts_source = charts_source
        self.charts: dict[str, Any] = {"__name__": "__charts__"}
        self.saved_images = 0
        self.main = types.ModuleType("__main__")
        self.interruptible = False
        self.future_flags = 0
        self.loop: Any = None
        self.ipython: Any = None
        self.loading_ipython = False

    def load_ipython(self) -> Any:
        """IPython's shell, or None without IPython. Its start is slow, so plain cells skip it."""
        if self.ipython is None and not self.loading_ipython:
            self.loading_ipython = True
            own = {name: builtins.__dict__[name] for name in ("display", "exit", "quit")}
            try:
                with contextlib.suppress(ImportError):
                    self.ipython = start_ipython(self)
            finally:
                self.loading_ipython = False
                builtins.__dict__.update(own)
        return self.ipython

    def adapt_display(self, module: Any) -> None:
        """Start the shell at the first display(). Libraries that only import IPython see none."""
        for name in ("display", "publish_display_data"):
            setattr(module, name, self.needing_ipython(getattr(module, name)))

    def needing_ipython(self, function: Any) -> Any:
        def call(*args: object, **kwargs: object) -> object:
            self.load_ipython()
            return function(*args, **kwargs)

        return importlib.import_module("functools").wraps(function)(call)

    def adapt_axes(self, module: Any) -> None:
        if self.extras:
            exec(compile(self.charts_source, OWN_FILE, "exec"), self.charts)
            self.charts["adapt_axes"](module)

    def adapt_pyplot(self, pyplot: Any) -> None:
        pyplot.show = lambda *_, **__: self.show_figures()
        pyplot.Figure.show = lambda figure, *_, **__: self.show(figure)
        pyplot.install_repl_displayhook = lambda: None  # IPython must not take the figures over

    def adapt_pillow(self, module: Any) -> None:
        module.Image.show = lambda image, *_, **__: self.show(image)
        if not self.extras:
            return
        save = module.Image.save

        def save_and_show(image: Any, fp: object, *args: object, **options: object) -> None:
            save(image, fp, *args, **options)
            # Not a library's own call: matplotlib's would show each saved figure twice.
            by_cell = sys._getframe(1).f_code.co_filename.startswith("<cell ")
            if by_cell and isinstance(fp, (str, os.PathLike)) and self.saved_images < SAVED_IMAGES:
                self.saved_images += 1
                self.show(image)

        module.Image.save = importlib.import_module("functools").wraps(save)(save_and_show)

    def adapt_plotly(self, module: Any) -> None:
        """Show a figure as HTML, where plotly would look for a browser."""
        if "PLOTLY_RENDERER" not in os.environ:
            module.renderers.default = "colab"  # plain HTML that needs no notebook around it

    def adapt_asyncio(self, asyncio: Any) -> None:
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def parse(self, code: str, filename: str) -> tuple[ast.Module, str]:
        """The cell's tree and its Python source. IPython sees only what Python rejects."""
        try:
            return parse_python(code, filename), code
        except SyntaxError:
            if not re.search(ESCAPE, code):
                raise
        if self.load_ipython() is None:
            return parse(code, filename), code
        code = self.ipython.transform_cell(code)
        return parse_python(code, filename), code

    def on_interrupt(self, *_: object) -> None:
        # One that arrives just after its cell ended must not cost the variables.
        if self.interruptible:
            raise KeyboardInterrupt

    def show(self, value: object, event: int = OUTPUT) -> None:
        formats = represent(value)
        if self.extras:
            formats.update(frame_data(value))
        if self.extras and is_figure(value):
            with contextlib.suppress(Exception):  # the image is still worth having
                formats.update(as_extra("chart", self.charts["chart_of"](value)))
        self.events.emit(event, formats)
        if is_figure(value) and "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)

    def display(self, *values: object) -> None:
        """Return each value with the cell's result, as a notebook's display() does."""
        for value in values:
            self.show(value)

    def show_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if figure.axes or figure.images or figure.texts or figure.lines:
                    self.show(figure)
        finally:
            pyplot.close("all")  # one that cannot be drawn must not fail every later cell

    def wait_for(self, coroutine: Any) -> object:
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.adapt_asyncio(asyncio)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # or an interrupted cell would go on during the next await

    def evaluate(self, tree: Any, filename: str, mode: str) -> object:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | self.future_flags
        code = compile(tree, filename, mode, flags, dont_inherit=True)
        self.future_flags |= code.co_flags & annotations.compiler_flag
        value = eval(code, self.main.__dict__)
        return self.wait_for(value) if code.co_flags & CO_COROUTINE else value

    def execute(self, code: str, filename: str) -> None:
        code = code.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if code.lstrip("\n").startswith((" ", "\t")):
            code = importlib.import_module("textwrap").dedent(code)
        lines = [line + "\n" for line in code.split("\n")]
        linecache.cache[filename] = (len(code), None, lines, filename)
        tree, code = self.parse(code, filename)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or is_silenced(last, code.split("\n")):
            self.evaluate(tree, filename, "exec")
            return
        tree.body.pop()
        self.evaluate(tree, filename, "exec")
        value = self.evaluate(ast.Expression(last.value), filename, "eval")
        if value is not None:
            builtins.__dict__["_"] = value
            self.show(value, VALUE)

    def run(self, code: str, filename: str, variables: dict[str, str]) -> None:
        signal.signal(signal.SIGINT, self.on_interrupt)  # the last cell may have replaced it
        notice_new_modules()
        if self.loop is not None and not self.loop.is_closed():
            sys.modules["asyncio"].set_event_loop(self.loop)  # asyncio.run() unsets it
        self.saved_images = 0
        error = None
        try:
            try:
                self.interruptible = True
                self.events.emit(STARTED)
                with environment(variables):
                    self.execute(code, filename)
                self.show_figures()
            finally:
                self.interruptible = False
        except BaseException as caught:
            error = caught
        if os.getpid() != self.events.pid:
            leave_forked_child(error)
        if error is not None:
            self.events.emit(ERROR, describe(error))
            with contextlib.suppress(Exception):
                self.show_figures()
        self.events.end_cell()


def notice_new_modules() -> None:
    """Let `import` find what was written, or installed by pip, since the last cell."""
    importlib.invalidate_caches()
    user = site.USER_SITE if site.ENABLE_USER_SITE else None
    if user and user not in sys.path and os.path.isdir(user):
        system = [at for at, path in enumerate(sys.path) if path.endswith("-packages")]
        sys.path.insert(min(system, default=len(sys.path)), user)


def leave_forked_child(error: BaseException | None) -> None:
    """End a process that a cell forked, which would otherwise answer requests too."""
    status = 0
    if isinstance(error, SystemExit):
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
    elif error is not None:
        status = 1
        sys.stderr.write(describe(error)["traceback"])
    flush_streams()
    os._exit(status)


def main() -> None:
    events = Events(bytes.fromhex(sys.argv.pop()))
    charts_source = sys.stdin.buffer.read(int(sys.argv.pop()))  # only with extras
    requests = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # input() must not eat the next request
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # one write for a print(), even under -u
            stream.reconfigure(line_buffering=True, write_through=False)
    os.environ.setdefault("MPLBACKEND", "agg")

    interpreter = Interpreter(events, charts_source)
    # pickle and multiprocessing look for a cell's functions in __main__.
    sys.modules["__interpreter__"] = sys.modules["__main__"]
    sys.modules["__main__"] = interpreter.main
    hooks = {
        "asyncio": interpreter.adapt_asyncio,
        "IPython.display": interpreter.adapt_display,
        "matplotlib.axes": interpreter.adapt_axes,
        "matplotlib.pyplot": interpreter.adapt_pyplot,
        "PIL.Image": interpreter.adapt_pillow,
        "plotly.io._renderers": interpreter.adapt_plotly,
    }
    sys.meta_path.insert(0, ImportHooks(hooks))
    # Only now, so that an ast.py in the working directory was not taken for ours.
    sys.path.insert(0, "")
    builtins.__dict__.update(display=interpreter.display, __shell__=run_shell)
    builtins.__dict__.update(exit=sys.exit, quit=sys.exit)  # the usual ones close sys.stdin

    events.emit(READY)
    for line in requests:
        number, code_size, env_size = map(int, line.split())
        code = requests.read(code_size).decode("utf-8", "replace")
        entries = os.fsdecode(requests.read(env_size)).split("\0")[:-1]
        interpreter.run(code, f"<cell {number}>", dict(entry.split("=", 1) for entry in entries))


if __name__ == "__main__":
    main()
