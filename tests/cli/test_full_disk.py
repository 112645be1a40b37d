"""A write on the host that fails loses no earlier file."""

import shlex
import subprocess

import pytest


@pytest.mark.parametrize("caller", ["cli", "user_cli"])
def test_a_full_out_dir_keeps_the_old_files_and_names_each_loss(request, caller, user_dir):
    cli = request.getfixturevalue(caller)
    (user_dir / "out").mkdir(mode=0o777)
    program = "head -c 1M /dev/zero | tee big1 > big2; echo new > small"
    run = cli.line("run", "--file-out", "*", "--out-dir", "out", "--", "sh", "-c", program)
    script = (
        "mount -t tmpfs -o size=64k none out || exit 77; echo old > out/big1; "
        f"{shlex.join(run)}; echo $?; cat out/big1 out/small; ls -A out"
    )
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], cwd=user_dir, capture_output=True, text=True
    )
    if not done.stdout:
        pytest.skip(f"cannot mount a small disk: {done.stderr}")
    assert done.stdout.split() == ["125", "old", "new", "big1", "small"]
    assert all(word in done.stderr for word in ("'big1'", "'big2'", "No space left"))


@pytest.mark.parametrize("html", ["report", "./report", "link/report"])
def test_two_reports_cannot_share_a_name(cli, tmp_path, html):
    (tmp_path / "link").symlink_to(".")
    done = cli("chaos", "--out", "report", "--html", html, "--force", cwd=tmp_path)
    assert (done.returncode, "--out and --html both name" in done.stderr) == (2, True)
    assert not (tmp_path / "report").exists()
