"""Finds the examples in README.md and docs/, and runs them as a reader would.

A fenced block's language says how it runs (see `Reader.follow`). A comment on
the line before it changes that:

    <!-- file: NAME -->                the block is written to NAME, for later blocks
    <!-- tested-by: FILE::TEST -->     that test runs it, by calling `run_named`

`python3 doc_examples.py PAGE FOLDER` runs a page's other blocks in FOLDER.
"""

import contextlib
import dataclasses
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_EXAMPLES = ("text", "mermaid")
SECONDS_PER_EXAMPLE = 300
FENCE = re.compile(
    r"^(?:[ ]*<!-- *(?P<key>file|tested-by): *(?P<value>\S+) *-->\n+)?"
    r"[ ]*(?P<ticks>`{3,})(?P<language>[^`\n]*)\n(?P<text>.*?)^[ ]*(?P=ticks)[ ]*$",
    re.MULTILINE | re.DOTALL,
)


@dataclasses.dataclass
class Block:
    place: str
    language: str
    text: str
    file: str | None
    tested_by: str | None


def pages():
    return [
        page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if page.exists()
    ]


def blocks(page):
    source = page.read_text()
    for found in FENCE.finditer(source):
        line = source.count("\n", 0, found.start("ticks")) + 1
        yield Block(
            place=f"{page.name}:{line}",
            language=found["language"].strip(),
            text=textwrap.dedent(found["text"]),
            file=found["value"] if found["key"] == "file" else None,
            tested_by=found["value"] if found["key"] == "tested-by" else None,
        )


def matches(expected, output):
    """Whether the output is the expected text, in which `...` stands for anything."""

    def tidy(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", tidy(expected))))
    return re.fullmatch(pattern, tidy(output), re.DOTALL) is not None


def commands(transcript):
    """The (command, expected output) pairs of a console block."""
    assert transcript.startswith("$ "), "a console block starts with '$ '"
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, expected = re.fullmatch(r"((?:[^\n]*\\\n)*[^\n]*)\n(.*)", step, re.DOTALL).groups()
        yield command, expected


class Reader:
    """Follows one page in one folder. Exported variables and background jobs last until the end."""

    def __init__(self, folder, env):
        self.folder = Path(folder)
        self.env = {**env, "XDG_DATA_HOME": f"{self.folder}/.data"}  # never the caller's own store
        self.shells = []
        for name in ("examples", "profiles", "deploy"):
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, self.folder / name, dirs_exist_ok=True)

    def close(self):
        for shell in self.shells:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()

    def shell(self, script):
        """Run a script and return its status and output."""
        # Files and not pipes, which a background job would hold open.
        with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as exported:
            save = shlex.quote(f"env -0 >{exported.name}")
            with open(output.name, "ab") as appended:
                shell = subprocess.Popen(
                    [
                        "timeout",
                        str(SECONDS_PER_EXAMPLE),
                        "bash",
                        "-ec",
                        f"trap {save} EXIT\n{script}",
                    ],
                    cwd=self.folder,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=appended,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            self.shells.append(shell)
            # Left unreaped until close(), so that its group's number cannot be reused.
            ended = os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
            pairs = os.fsdecode(exported.read()).split("\0")[:-1]
            self.env = dict(pair.split("=", 1) for pair in pairs) or self.env
            return ended.si_status, output.read().decode(errors="replace")

    def succeed(self, script):
        status, output = self.shell(script)
        assert status == 0, f"`{script.strip()}` exited {status}:\n{output}"
        return output

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def console(self, transcript):
        for command, expected in commands(transcript):
            if not expected.strip():
                self.succeed(command)
                continue
            _, output = self.shell(command)
            assert matches(expected, output), f"`{command}` printed:\n{output}\nnot:\n{expected}"

    def python(self, program):
        self.write("doc_example.py", program)
        output = self.succeed(f'"${{EXAMPLE_PYTHON:-{sys.executable}}}" doc_example.py')
        for promised in re.findall(r"^ *print\(.*\)  +# (.*)$", program, re.MULTILINE):
            assert matches(f"...{promised}...", output), f"{promised!r} is not in:\n{output}"

    def c(self, program):
        self.write("doc_example.c", program)
        self.succeed("cc -Wall -Werror doc_example.c $EXAMPLE_CFLAGS -o doc_example\n./doc_example")

    def js(self, program):
        self.write("doc_example.mjs", program)
        self.succeed("node doc_example.mjs")

    def ini(self, profile):
        self.write("doc_example.ini", profile)
        self.python("import agent_sandbox; agent_sandbox.Sandbox('./doc_example.ini')")

    def follow(self, block):
        runners = {
            "sh": self.succeed,
            "console": self.console,
            "python": self.python,
            "c": self.c,
            "js": self.js,
            "ini": self.ini,
            "json": json.loads,
            "jsonl": lambda text: [json.loads(line) for line in text.splitlines()],
        }
        try:
            if block.file:
                self.write(block.file, block.text)
            elif block.language not in NOT_EXAMPLES:
                assert block.language in runners, f"nothing runs a {block.language!r} block"
                runners[block.language](block.text)
        except (AssertionError, ValueError) as error:
            raise AssertionError(f"{block.place}: {error}") from None


def run_page(page, folder, env, tested_by=None):
    with contextlib.closing(Reader(folder, env)) as reader:
        for block in blocks(page):
            if block.file or block.tested_by == tested_by:
                reader.follow(block)


def run_named(request, folder, env=None):
    """Run every example that names the calling test, with `env` added to the environment."""
    name = f"{request.path.resolve().relative_to(ROOT)}::{request.node.originalname}"
    naming = [page for page in pages() if any(block.tested_by == name for block in blocks(page))]
    assert naming, f"no example says <!-- tested-by: {name} -->"
    for page in naming:
        run_page(page, folder, {**environment(), **(env or {})}, name)


def environment():
    """What a reader has after installing: the command, the Python package and the library."""
    from helpers import BUILD  # here, or each page's run would wait for pytest to load

    library = Path(os.environ["AGENT_SANDBOX_LIBRARY"])
    return {
        **os.environ,
        "PATH": f"{BUILD}:/usr/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "EXAMPLE_CFLAGS": f"-I{ROOT}/include {library} -Wl,-rpath,{library.parent}",
    }


if __name__ == "__main__":
    try:
        run_page(Path(sys.argv[1]), sys.argv[2], os.environ)
    except AssertionError as failure:
        sys.exit(str(failure))
