"""Programs that would behave differently if a warm start showed through, each with a text that
its output must hold, so that two equal failures do not pass for agreement."""

PROGRAMS = {
    "main_module": (
        "import sys\nprint(__name__, __file__, __spec__, __package__, list(globals()))\n"
        "print(type(__loader__), __loader__.path, sys.modules['__main__'].__dict__ is globals())",
        "__main__ /work/main.py",
    ),
    "interpreter_state": (
        "import sys, gc\nprint(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.executable)\n"
        "print(sorted(sys.modules), gc.isenabled(), gc.get_threshold(), sys.meta_path[-1])",
        "['/work/main.py']",
    ),
    "environment": (
        "import os\nprint(dict(os.environ), os.getcwd(), os.listdir(), os.umask(0))\n"
        "print(open('/proc/self/cmdline').read(), open('/proc/self/comm').read())\n"
        "print(open('/proc/self/environ').read().strip('\\0'))",
        "HOME",
    ),
    "process": (
        "import os, resource as r\nprint(os.getppid(), os.getresuid(), os.getresgid())\n"
        "print(os.getsid(0) == os.getpid(), os.listdir('/proc/self/fd'), os.getgroups())\n"
        "print([r.getrlimit(n) for n in range(16)], os.uname()[1], len(os.sched_getaffinity(0)))\n"
        "print(sum(name.isdigit() for name in os.listdir('/proc')), os.nice(0))\n"
        "print(open('/proc/self/oom_score_adj').read(), open('/proc/self/cgroup').read())",
        "1 (65534, 65534, 65534)",
    ),
    "privileges": (
        "keys = 'Cap', 'NoNewPrivs', 'Seccomp', 'SigBlk', 'SigIgn', 'SigCgt', 'Threads', 'Umask'\n"
        "print([line for line in open('/proc/self/status') if line.startswith(keys)])\n"
        "print([line.split()[4:6] for line in open('/proc/self/mountinfo')])",
        "CapPrm:\\t0000000000000000",
    ),
    "streams": (
        "import sys\nfor s in sys.stdin, sys.stdout, sys.stderr:\n"
        "    print(s, s.errors, s.line_buffering, s.isatty(), s.seekable(), s.fileno())\n"
        "print(repr(sys.stdin.read()), flush=True)\nopen('/dev/stdout', 'w').write('again')",
        "again",
    ),
    "traceback": ("def f():\n    1 / 0\nprint('before')\nf()", "line 2, in f"),
    "stack": ("import traceback\ntraceback.print_stack()", "in <module>"),
    "recursion_depth": (
        "def depth(n):\n    try:\n        return depth(n + 1)\n"
        "    except RecursionError:\n        return n\nprint('depth', depth(0))",
        "depth 99",
    ),
    "syntax_error": ("print(1\nx = ", "SyntaxError"),
    "coding_line": ("# coding: latin-1\nprint(len('é'), 'long')", "2 long"),
    "warning": ("import warnings\nwarnings.warn('old', DeprecationWarning)", "main.py:2"),
    "exit_number": ("print('bye')\nraise SystemExit(259)", "bye"),
    "exit_negative": ("print('bye')\nexit(-2)", "bye"),
    "exit_huge": ("print('bye')\nexit(2 ** 70)", "bye"),
    "exit_text": ("import sys\nsys.exit('it broke')", "it broke"),
    "exit_at_once": ("import os\nprint('kept', flush=True)\nos._exit(7)", "kept"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "crash": ("import os\nprint('up', flush=True)\nos.abort()", "up"),
    "excepthook": ("import sys\nsys.excepthook = lambda *a: (print('hook'), exit(9))\n1/0", "hook"),
    "atexit": (
        "import atexit\natexit.register(print, 'last')\natexit.register(int, 'x')\nexit(3)",
        "last",
    ),
    "thread_is_awaited": (
        "import threading\ndef late():\n    threading.main_thread().join()\n    print('late')\n"
        "threading.Thread(target=late).start()",
        "late",
    ),
    "daemon_is_not_awaited": (
        "import threading, time\n"
        "threading.Thread(target=time.sleep, args=(99,), daemon=True).start()\nprint('gone')",
        "gone",
    ),
    "destructor": (
        "class A:\n    def __del__(self):\n        print('destroyed')\na = A()\na.cycle = a",
        "destroyed",
    ),
    "generator_cleanup": (
        "def g():\n    try:\n        yield\n    finally:\n        print('closed')\n"
        "x = g()\nnext(x)",
        "closed",
    ),
    "weak_reference": (
        "import weakref, sys\nclass A: pass\nsys.a = A()\n"
        "sys.r = weakref.ref(sys.a, lambda _: print('gone'))\nweakref.finalize(A, print, 'final')",
        "final",
    ),
    "unclosed_file": ("f = open('/dev/stdout', 'w')\nf.write('flushed')", "flushed"),
    "second_stdout": ("f = open(1, 'w', closefd=False)\nf.write('flushed')", "flushed"),
    "closed_stdout": (
        "import os, sys\nsys.stdout = open(os.dup(1), 'w')\nprint('x')\nos.close(3)",
        "Bad file descriptor",
    ),
    "c_stdio": ("import ctypes\nctypes.CDLL(None).printf(b'from C')", "from C"),
    "broken_builtins": ("print('ok')\n__builtins__.getattr = __builtins__.set = None", "ok"),
    "tracer": (
        "import sys\nsys.settrace(lambda f, *_: f.f_code.co_filename == '<string>' and print(f))\n"
        "print('traced')",
        "traced",
    ),
    "unittest": (
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        print('ran')\n"
        "        self.fail()\n"
        "unittest.main(testRunner=unittest.TextTestRunner(open('/dev/null', 'w')))",
        "ran",
    ),
    "multiprocessing": (
        "import multiprocessing as m\ndef f(x):\n    return x * x\nif __name__ == '__main__':\n"
        "    for how in 'fork', 'spawn':\n        with m.get_context(how).Pool(1) as pool:\n"
        "            print(pool.map(f, range(4)))",
        "[0, 1, 4, 9]\n[0, 1, 4, 9]",
    ),
}
