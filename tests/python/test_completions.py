"""The shell completions offer what the command accepts."""

import os
import shutil
import subprocess

import pytest

from helpers import BUILD, ROOT

FOLDER = ROOT / "packaging/completions"
SCRIPTS = {
    "bash": f"""source {FOLDER}/agent-sandbox.bash
        read -ra COMP_WORDS <<<"$LINE"; [[ $LINE != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _agent_sandbox agent-sandbox "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        printf '%s\\n' "${{COMPREPLY[@]}}" """,
    # zsh completes only inside its line editor, so these stand in for the editor's functions.
    "zsh": f"""compadd() {{ print -l -- ${{(M)@:#$PREFIX*}} }}
        _describe() {{ compadd ${{${{(P)2}}%%:*}} }}
        words=("${{(@s: :)LINE}}") CURRENT=$#words PREFIX=$words[-1]
        () {{ source {FOLDER}/_agent-sandbox }}""",
    "fish": f"source {FOLDER}/agent-sandbox.fish; complete -C $LINE | cut -f1",
}


@pytest.fixture(params=SCRIPTS)
def complete(request, tmp_path):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")

    def completions(line):
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(tmp_path), "LINE": line}
        (tmp_path / "empty").mkdir(exist_ok=True)
        argv = [request.param, "-c", SCRIPTS[request.param]]
        return subprocess.check_output(argv, env=env, cwd=tmp_path / "empty", text=True).split()

    return completions


def test_commands_and_flags(complete):
    assert complete("agent-sandbox mc") == ["mcp"]
    assert complete("agent-sandbox run --memo") == ["--memory"]
    assert complete("agent-sandbox doctor --js") == ["--json"]


@pytest.mark.parametrize("flag", ["--backend", "--language"])
def test_values_are_those_that_the_command_names(complete, cli, flag):
    refusal = cli("run", "--code", "", flag, "?").stderr
    offered = complete(f"agent-sandbox run {flag} ")
    assert len(offered) == refusal.splitlines()[-1].count(",") + 1 + (
        " and " in refusal or " or " in refusal
    )
    assert all(word in refusal for word in offered)
