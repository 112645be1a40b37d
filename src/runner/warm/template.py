"""The steps of a warm start that are best said in Python.

The template runs this text in a namespace of its own, so it is not in sys.modules, and none of
its frames is on the stack while a job's code runs. It imports only modules that are built in or
already loaded, so that a job finds the sys.modules of a cold start, plus the preloaded modules.
"""

import os
import sys
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The functions below get built-ins that a job cannot replace.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))


def borrow(name: str) -> "Any":
    """Import a built-in module and leave no trace of it."""
    was_loaded = name in sys.modules
    module = __import__(name)
    if not was_loaded:
        del sys.modules[name]
    return module


gc = borrow("gc")
io = borrow("_io")
thread = borrow("_thread")
main = vars(sys.modules["__main__"])
script = os.path.abspath(sys.argv[0])
script_bytes = os.fsencode(script)
# What each fork must call before its script. Usually nothing.
renewals: "list[Any]" = []
# The grading harnesses, ready loaded, where the host adds code that loads them.
harnesses: "dict[int, Any]" = {}
GENERATOR = type(None for _ in ())
# Weak references with these callbacks only tidy a cache.
TIDYING_MODULES = ("_weakrefset", "weakref", None)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def find_shared_state(own_fds: int) -> str:
    """Name what the template holds that a fork would share between jobs, or lose."""
    if thread._count():
        return "a thread is left running, which a fork would lose"
    for fd in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{fd}"
        if int(fd) >= own_fds and os.path.lexists(link):
            return f"{os.readlink(link)} is left open, which all jobs would share"
    with open("/proc/self/maps", "rb") as maps:
        for fields in map(bytes.split, maps):
            # Shared memory that is unlinked or anonymous could be made writable again.
            if fields[1].endswith(b"s") and (b"w" in fields[1] or fields[-1] == b"(deleted)"):
                return "shared memory is left mapped, through which jobs could reach each other"
    return ""


def prepare(preload: bytes, own_fds: int) -> bytes:
    """Get ready to be forked. Returns "+" and the loaded modules, or "-" and what went wrong."""
    for name in os.fsdecode(preload).replace(",", " ").split():
        try:
            __import__(name)
        except BaseException as error:
            return f"-{name}: {describe(error)}".encode(errors="replace")
    problem = find_shared_state(own_fds)
    if problem:
        return f"-{problem}".encode(errors="replace")
    flush_streams()
    renewals.extend(renew for name, renew in RENEWALS.items() if name in sys.modules)

    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path.insert(0, os.path.dirname(script))
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", script)
    if harnesses:
        loader.harnesses = harnesses
    main.update(__loader__=loader, __file__=script, __cached__=None)
    # The first compilation sets up the syntax tree's types.
    compile("def f(x): return [x]", "", "exec")
    loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
    # The collector writes to each object that it visits, and each page written to is copied.
    gc.collect()
    gc.freeze()
    return ("+" + ",".join(loaded)).encode(errors="replace")


def set_variable(entry: bytes) -> None:
    name, _, value = entry.partition(b"=")
    os.environb[name] = value


def unset_variable(entry: bytes) -> None:
    os.environb.pop(entry.partition(b"=")[0], None)


def reseed_numpy() -> None:
    """Give NumPy's global generator a whole new state, which touches fewer pages than seed()."""
    legacy = sys.modules["numpy.random"]
    try:
        legacy.set_state(("MT19937", memoryview(os.urandom(624 * 4)).cast("I").tolist(), 624))
    except ValueError:  # a preloaded module has put another kind in its place
        legacy.seed()


def reseed_torch() -> None:
    sys.modules["torch"].seed()


def renew_authkey() -> None:
    sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)


# The secrets that modules draw at import. `random` draws its own afresh after a fork.
RENEWALS = {
    "numpy.random": reseed_numpy,
    "torch": reseed_torch,
    "multiprocessing.process": renew_authkey,
}


def renew_secrets() -> None:
    for renew in renewals:
        renew()


def flush_streams() -> bool:
    flushed = True
    for name in ("stderr", "stdout"):
        stream = getattr(sys, name, None)
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except BaseException:
            flushed = False
    return flushed


def exit_code(request: SystemExit) -> int:
    """Do what the interpreter does with an uncaught SystemExit."""
    code = request.code
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF if -sys.maxsize - 1 <= code <= sys.maxsize else 0xFF
    print(code, file=sys.stderr or sys.__stderr__)
    return 1


def acts_when_destroyed(item: "Any") -> bool:
    if isinstance(item, ref):
        callback = item.__callback__
        return bool(callback) and getattr(callback, "__module__", None) not in TIDYING_MODULES
    if type(item) is GENERATOR:
        return item.gi_frame is not None
    if type(item) in (io.BytesIO, io.StringIO):
        return False
    return not (type(item).__module__ == "_io" and isinstance(item, io._IOBase) and item.closed)


def teardown_could_show() -> bool:
    """Tell whether destroying the job's objects could do anything that is seen from outside."""
    if thread._count() or sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        return True
    if sys.gettrace() or sys.getprofile():
        return True
    made = gc.get_objects()  # not the template's, which are frozen
    kinds = {k for k in set(map(type, made)) if hasattr(k, "__del__") or issubclass(k, ref)}
    return bool(kinds) and any(acts_when_destroyed(x) for x in made if type(x) in kinds)


def can_skip_teardown() -> bool:
    return flush_streams() and not teardown_could_show()


def release() -> None:
    """Let the interpreter's teardown destroy all that it would after a cold start."""
    gc.unfreeze()
    del globals()["main"]
