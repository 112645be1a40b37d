"""Cells in bash, JavaScript and TypeScript, as Python cells that drive one long-lived child.

The server sends this text with a call of run_cell() after it, so each run must leave `child` be.
The child shares the interpreter's standard streams, and so its limits and its capture of output.
"""

import json
import os
import shlex
import subprocess
from typing import Any, Optional

# A child reads requests from one descriptor, and answers each with one line of JSON on another.
BASH = """
while IFS= read -r -d '' -u {requests} __cell; do
    eval "$__cell" {requests}<&- {answers}>&-
    echo "{{\\"status\\": $?}}" >&{answers}
done
"""


class Child:
    def __init__(self, language: str, kernel_js: str) -> None:
        (requests, ours_out), (ours_in, answers) = os.pipe(), os.pipe()
        self.requests, self.answers = open(ours_out, "wb", 0), open(ours_in, "rb")
        self.variables = dict(os.environ)
        argv = ["node", "-e", kernel_js, str(requests), str(answers)]
        if language == "bash":
            argv = ["bash", "-c", BASH.format(requests=requests, answers=answers)]
        try:
            self.process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                pass_fds=(requests, answers),
                start_new_session=True,
            )
        finally:
            os.close(requests)
            os.close(answers)

    def ask(self, language: str, code: str) -> Any:
        """Only what the server has changed is passed on, so that a cell's own exports last."""
        now = dict(os.environ)
        names = {*now, *self.variables}
        changes = {
            name: now.get(name) for name in names if now.get(name) != self.variables.get(name)
        }
        self.variables = now
        request = json.dumps({"language": language, "code": code, "changes": changes}) + "\n"
        if language == "bash":
            steps = [
                ["unset", name] if value is None else ["export", f"{name}={value}"]
                for name, value in changes.items()
            ]
            request = "".join(f"{shlex.join(step)}; " for step in steps)
            request += code.replace("\0", "") + "\0"
        self.requests.write(request.encode())
        line = self.answers.readline()
        if not line:
            raise ChildProcessError(f"{language} ended with status {self.process.wait()}")
        return json.loads(line)

    def end(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, 9)
        self.process.wait()


class Shown:
    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return f"'{self.text}'"  # the server takes one pair of quotes off


def run_cell(language: str, code: str, kernel_js: str) -> Optional[Shown]:
    child = globals().pop("child", None) or Child(language, kernel_js)
    try:
        answer = child.ask(language, code)
    except BaseException:  # an interrupt too: the next cell starts a new child
        child.end()
        raise
    globals()["child"] = child
    if answer.get("status"):
        raise type("ExitStatus", (Exception,), {})(answer["status"])
    if "error" in answer:
        raise type(answer["error"], (Exception,), {})(answer["message"])
    return None if answer.get("text") is None else Shown(answer["text"])
