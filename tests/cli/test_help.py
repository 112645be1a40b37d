"""--help, the man page and the docs name the same commands and flags."""

import re
import shlex
import subprocess

from helpers import BINARY, ROOT


def test_the_man_page_has_every_command_and_flag(cli):
    page = (ROOT / "man/agent-sandbox.1.scd").read_text()
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.M)
    assert "run" in commands
    for command in commands:
        assert f"\n## {command}" in page
        done = cli(command, "--help")
        assert done.returncode == 0
        flags = re.findall(r"^  (--[a-z-]+)", done.stdout, re.M)
        assert [flag for flag in flags if f"*{flag}*" not in page] == [], command


def test_the_docs_have_every_flag_of_run(cli):
    docs = (ROOT / "docs/cli.md").read_text() + (ROOT / "docs/profiles.md").read_text()
    names = re.findall(r"^  --([a-z-]+)", cli("help", "run").stdout, re.M)
    assert len(names) > 40
    assert [name for name in names if not re.search(rf"`(--)?{name}[` ]", docs)] == []


def test_version(cli):
    assert re.fullmatch(r"agent-sandbox \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_the_man_pages_examples_run():
    page = (ROOT / "man/agent-sandbox.1.scd").read_text()
    examples = re.findall(r"^\tagent-sandbox (.*)", page.partition("# EXAMPLES")[2], re.M)
    assert examples
    for example in examples:
        subprocess.run([BINARY, *shlex.split(example)], check=True, stdin=subprocess.DEVNULL)
