"""A language whose compiler and runtime are the shell, so that a test can be either."""
# ruff: noqa: E501

import pytest

SHELL_COMPILED = """\
name = shc
aliases = shell-compiled
extensions = .shc
compile = sh -c 'sh "$0" "$2" >"$1"' {source} {program} {cache}
run = sh {program}
cache = sh -c 'mkdir "$0" && (echo "filled $$-$(date +%N)"; env; ls -a . /data) >"$0/made" 2>&1; true' {cache}
cache-when = $1
env = GREETING=hello
"""


@pytest.fixture
def shc(user_dir):
    """The flags that add it. What its source prints when compiled is the program."""
    (user_dir / "shc.ini").write_text(SHELL_COMPILED)
    return ["--language-file", user_dir / "shc.ini", "--language", "shc"]
