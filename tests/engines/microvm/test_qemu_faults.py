"""What a run says when QEMU cannot make the machine."""

import pytest

from helpers import BINARY, Command

QEMU = "/usr/bin/qemu-system-x86_64"


@pytest.fixture
def error_with(tmp_path):
    """The error of a run whose QEMU is this script, which comes first on the system's path."""

    def error_with(script):
        qemu = tmp_path / "qemu-system-x86_64"
        qemu.write_text(f"#!/bin/sh\n{script}\n")
        qemu.chmod(0o755)
        tmp_path.chmod(0o755)
        swap = 'mount --bind "$0" /usr/local/bin && exec "$@"'
        command = Command("unshare", "--mount", "sh", "-c", swap, tmp_path, BINARY)
        return command.result("--backend", "microvm", "--", "true")["error"]

    return error_with


def test_a_build_without_9p_is_named(error_with):
    script = f"""[ "$2" != help ] || {{ {QEMU} "$@" | grep -v 9p; exit; }}
        echo 'qemu-system-x86_64: -fsdev local: fsdev support is disabled' >&2; exit 1"""
    assert "/usr/local/bin/qemu-system-x86_64 was built with no 9p" in error_with(script)


def test_every_line_of_qemus_complaint_is_kept(error_with):
    error = error_with(f'[ "$2" = help ] || set -- -machine absent\nexec {QEMU} "$@"')
    assert "unsupported machine type" in error and "-machine help" in error
