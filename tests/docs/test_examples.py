"""Every example in README.md and docs/ works as it is written."""

import os
import re
import subprocess
import sys

import pytest

import doc_examples
from helpers import ROOT

each_page = pytest.mark.parametrize("page", doc_examples.pages(), ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def own_network():
    """A command prefix that leaves only a private loopback, so a page's ports are always free."""
    up = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
    prefix = ["unshare", "--net", *up]
    if os.geteuid() != 0:
        drop = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        prefix = ["unshare", "--net", "--map-current-user", "--keep-caps", *up, *drop]
    tried = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"cannot make a network namespace: {tried.stderr.strip()}")
    return prefix


def follow(page, folder, prefix):
    return subprocess.run(
        [*prefix, sys.executable, doc_examples.__file__, page, folder],
        env=doc_examples.environment(),
        capture_output=True,
        text=True,
    )


@each_page
def test_examples_work(page, tmp_path, own_network):
    done = follow(page, tmp_path, own_network)
    if done.returncode != 0:
        pytest.fail(done.stderr, pytrace=False)


@each_page
def test_examples_that_run_elsewhere_name_a_real_test(page):
    for block in doc_examples.blocks(page):
        if block.tested_by:
            file, _, name = block.tested_by.partition("::")
            source = (ROOT / file).read_text() if (ROOT / file).is_file() else ""
            assert re.search(rf"^def {name}\(", source, re.MULTILINE), (
                f"{block.place}: there is no {block.tested_by}"
            )


@pytest.mark.parametrize(
    ("language", "right", "wrong"),
    [
        ("sh", "true\ntrue", "false\ntrue"),
        ("console", "$ echo a b\na ...", "$ echo a b\nb ..."),
        ("console", "$ true", "$ false"),
        ("python", "print(6 * 7)  # 42", "print(6 * 7)  # 43"),
        ("json", "{}", "{"),
    ],
)
def test_a_wrong_example_is_caught(tmp_path, language, right, wrong):
    page = tmp_path / "page.md"
    page.write_text(f"# Page\n\n```{language}\n{right}\n```\n")
    assert follow(page, tmp_path, []).returncode == 0
    page.write_text(f"# Page\n\n```{language}\n{wrong}\n```\n")
    assert follow(page, tmp_path, []).stderr.startswith("page.md:3: ")


def test_a_block_with_no_language_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```\nagent-sandbox demo\n```\n")
    assert "nothing runs a '' block" in follow(page, tmp_path, []).stderr
