"""The page and the HTML report in Chromium, on servers and reports that are real."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import ROOT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ATTACKS = """kernel_version_leak rootfs_write env_secret_read hostname_leak see_host_processes
clone3_user_namespace cap_effective host_canary_read""".split()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_the_page_keeps_work_and_says_what_the_command_line_says(cli, npm_install, tmp_path):
    def report(name, *args):
        done = cli(*args, "--out", tmp_path / f"{name}.json")
        (tmp_path / f"{name}.txt").write_text(done.stdout)
        return done.returncode

    chaos = ["chaos", "--reps", 1, "--profiles", "hardened"]
    broken = ["subprocess", "--wrap", "broken=false", "--html", tmp_path / "errors.html"]
    assert report("errors", *chaos, *broken, "--attacks", *ATTACKS) == 1
    assert report("ablated", *chaos, "--ablate", "--attacks", "hostname_leak") == 0
    few = ["--rounds", 5, "--wrap", "bare=/usr/bin/python3 -"]
    assert report("few", "latency", "--profiles", "hardened", "--ablate", *few) == 0

    modules = npm_install(ROOT / "tests/serve/clients") / "node_modules"
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(Path(__file__).with_name("flows.test.mjs"), tmp_path)
    env = {**os.environ, "CHROMIUM": CHROMIUM, "SERVE": json.dumps([*map(str, cli.line("serve"))])}
    argv = ["node", "--test-reporter=spec", script]
    assert subprocess.run(argv, cwd=tmp_path, env=env).returncode == 0
