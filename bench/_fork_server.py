"""The limit for warm starts: one started interpreter that forks for each script, with no sandbox.

Usage: python _fork_server.py AT_ONCE < paths. Prints a line "INDEX EXIT_CODE" for each.
"""

import gc
import os
import sys


def run(path: str) -> int:
    quiet = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(quiet, fd)
    try:
        with open(path, "rb") as script:
            exec(compile(script.read(), path, "exec"), {"__name__": "__main__"})
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else int(request.code is not None)
    except BaseException:
        return 1
    return 0


def serve(paths: list[str]) -> list[int]:
    codes = []
    for path in paths:
        pid = os.fork()
        if pid == 0:
            os._exit(run(path))
        codes.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    return codes


def main() -> None:
    at_once, paths = int(sys.argv[1]), sys.stdin.read().splitlines()
    compile("def f(x): return [x]", "", "exec")  # the first compilation is the slow one
    gc.freeze()
    # Each worker forks for itself, so that none waits for another's fork.
    for worker in range(at_once):
        if os.fork() == 0:
            for index, code in enumerate(serve(paths[worker::at_once])):
                os.write(1, f"{worker + index * at_once} {code}\n".encode())
            os._exit(0)
    for _ in range(at_once):
        os.wait()


if __name__ == "__main__":
    main()
