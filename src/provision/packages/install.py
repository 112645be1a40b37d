"""Runs in the installer's sandbox: puts the packages in ./site, fit to be mounted anywhere.

The --with list comes on standard input, and the --requirements file is ./requirements.txt.
"""

import compileall
import glob
import importlib.util
import os
import py_compile
import re
import subprocess
import sys
from pathlib import Path

SITE = Path("site")

# Folders on PYTHONPATH get no .pth processing unless something asks for it.
SITECUSTOMIZE = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"

# pip names this sandbox's interpreter, through /bin/sh when the path is long.
SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")


def find_pip() -> str:
    """Return a zip file to run pip from, or "" when the interpreter has pip itself."""
    if importlib.util.find_spec("pip"):
        return ""
    for folder in (Path(os.__file__).parent / "ensurepip/_bundled", "/usr/share/python-wheels"):
        for wheel in glob.glob(f"{folder}/pip-*.whl"):
            return wheel
    sys.exit(f"ERROR: {sys.executable} has no pip; install it (Debian: python3-pip)")


def install(names: list[str]) -> None:
    # Builds need more room than /tmp has, and run what they unpack.
    os.mkdir("tmp")
    env = dict(os.environ, TMPDIR=os.path.abspath("tmp"), PYTHONPATH=find_pip())
    for meant_for_programs in ("PIP_PREFIX", "PIP_PYTHON"):
        env.pop(meant_for_programs, None)
    if "PIP_CERT" in env:
        env["PIP_CERT"] = os.path.abspath(env["PIP_CERT"])
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-input", "--no-compile"]
    what = ["--retries=2", f"--target={SITE}", "--requirement=requirements.txt", "--", *names]
    if subprocess.call(pip + what, env=env) != 0:
        sys.exit(1)


def make_portable() -> None:
    for script in SITE.glob("bin/*"):
        if script.is_file():
            script.write_bytes(SHEBANG.sub(b"#!/usr/bin/env python3\n", script.read_bytes()))
    if any(SITE.glob("*.pth")) and not (SITE / "sitecustomize.py").exists():
        (SITE / "sitecustomize.py").write_text(SITECUSTOMIZE)
    # The mount is read-only and the files lose their times, so bytecode is made now, unchecked.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(SITE, ddir="/packages", quiet=2, invalidation_mode=unchecked)


def main() -> None:
    names = sys.stdin.read().splitlines()
    install(names)
    SITE.mkdir(exist_ok=True)
    make_portable()
    (SITE / ".installed").write_text("".join(f"{name}\n" for name in names))


main()
