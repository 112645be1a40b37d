"""The exported line and Compose file run on the engine, with the walls of the back end."""

import json
import subprocess

import pytest

import doc_examples
from engines.docker.support import call, in_rig
from engines.docker.test_walls import HARDENED, SURVEY

pytestmark = in_rig

COMMANDS = {
    "docker": ["sh", "exported"],
    "compose": ["docker", "compose", "--file", "exported", "run", "--rm", "-T", "sandbox"],
}
TEXT = "a b\"c'd $HOME ${X} $(id) \\ #: \U0001f600"

# The filter shows in a call that Docker's own profile allows.
MORE = """
import ctypes
print(os.environ["TEXT"])
print(open("/work-input/data").read())
print(ctypes.CDLL(None).process_vm_readv(os.getpid(), None, 0, None, 0, 0))
"""


def run_exported(cli, folder, target, program, *flags):
    (folder / "exported").write_text(call(*cli.line("export", target, *flags)))
    (folder / "agent-sandbox-seccomp.json").write_text(call(*cli.line("export", "seccomp", *flags)))
    return subprocess.run(
        COMMANDS[target], cwd=folder, input=program, text=True, capture_output=True
    )


@pytest.mark.parametrize("target", COMMANDS)
def test_the_export_runs_with_the_back_ends_walls(cli, tmp_path, target):
    (tmp_path / "in $put").mkdir()
    (tmp_path / "in $put/data").write_text("given")
    flags = ["--env", f"TEXT={TEXT}", "--mount", f"{tmp_path}/in $put:/work-input"]
    done = run_exported(cli, tmp_path, target, SURVEY + MORE, *flags)
    assert done.returncode == 0, done.stderr
    survey, *rest = done.stdout.splitlines()
    assert (json.loads(survey), rest) == (HARDENED, [TEXT, "given", "-1"])

    flags += ["--allow-syscall", "process_vm_readv"]
    assert run_exported(cli, tmp_path, target, SURVEY + MORE, *flags).stdout.endswith("\n0\n")


@pytest.mark.parametrize("target", COMMANDS)
def test_the_export_limits_memory(cli, tmp_path, target):
    program = "print(len(b'x' * (20 << 20))); b'x' * (200 << 20)"
    done = run_exported(cli, tmp_path, target, program)
    assert (done.returncode, done.stdout) == (137, f"{20 << 20}\n")


def test_the_examples_in_the_docs(request, tmp_path):
    doc_examples.run_named(request, tmp_path)
