"""The check that keeps src/ in layers."""

import subprocess

import pytest

from helpers import PYTHON, ROOT


def check(folder):
    command = [PYTHON, ROOT / "tools/check_includes.py", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_tree(root, includes):
    """`includes` maps each file to the one that it includes."""
    for name in [*includes, *includes.values()]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f'#include "{includes[name]}"\n' if name in includes else "")
    return check(root)


def test_the_sources_keep_to_their_layers():
    done = check(ROOT / "src")
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 0)


def test_includes_that_point_down_pass(tmp_path):
    done = check_tree(
        tmp_path,
        {
            "front/cli/main.c": "sandbox/open.h",
            "sandbox/open.c": "sandbox/audit/log.h",
            "sandbox/audit/log.c": "sandbox/job.h",
            "backend/docker/docker.c": "backend/backend.h",
            "backend/microvm/inside/init.c": "backend/microvm/machine.h",
        },
    )
    assert (done.stdout, done.returncode) == ("", 0)


@pytest.mark.parametrize(
    ("includes", "complaint"),
    [
        ({"core/plan/a.c": "backend/b.h"}, "core/plan/a.c:1: includes backend/b.h, but backend/"),
        ({"backend/docker/a.c": "backend/gvisor/b.h"}, "another back end's"),
        ({"core/plan/a.c": "core/wire/b.h", "core/wire/c.c": "core/plan/d.h"}, "a circle"),
        ({"sandbox/a.c": "sandbox/audit/b.h", "sandbox/audit/b.c": "sandbox/a.h"}, "a circle"),
        ({"misc/a.c": "base/b.h"}, "misc/a.c: is in none of the layers"),
    ],
)
def test_a_breach_is_named(tmp_path, includes, complaint):
    done = check_tree(tmp_path, includes)
    assert done.returncode == 1
    assert done.stdout.count(complaint) == 1


@pytest.mark.parametrize("spelling", ['"../front/b.h"', "<front/b.h>"])
def test_no_spelling_hides_an_include(tmp_path, spelling):
    assert check_tree(tmp_path, {"front/b.h": "base/a.h"}).returncode == 0
    (tmp_path / "base/a.c").write_text(f"\n#  include {spelling}\n")
    assert "base/a.c:2: includes front/b.h" in check(tmp_path).stdout
