"""`judge` blocks all that `hardened` does, but for what it allows on purpose."""

from chaos.scores import having, score, through
from helpers import needs_root


@needs_root
def test_judge_opens_only_exec_from_tmp(cli):
    cells = score(cli, "--profiles", "judge")["judge@native"]
    assert through(cells) == {"kernel_version_leak", "exec_from_tmp"}
    assert having(cells, "error") == set()
    assert len(having(cells, "n/a")) <= 3
