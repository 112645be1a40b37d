"""--tty gives a shell with job control and resizing, and gives the terminal back as it was."""

import fcntl
import os
import select
import struct
import termios
import time

import pytest

pytestmark = pytest.mark.needs("tty")


class Terminal:
    def __init__(self, box):
        self.master, self.slave = os.openpty()
        self.resize(24, 80)
        self.settings = termios.tcgetattr(self.slave)
        self.seen = b""
        self.cli = box.start(
            "--tty", "--timeout", "120", "--env", "PS1=ready> ", "--", "bash", "--norc", "-i",
            stdin=self.slave, stdout=self.slave, stderr=self.slave, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )  # fmt: skip
        self.expect(b"ready> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.seen:
            assert time.monotonic() < deadline, f"no {text!r} in {self.seen!r}"
            if select.select([self.master], [], [], 1)[0]:
                self.seen += os.read(self.master, 4096)
        self.seen = self.seen.partition(text)[2]


@pytest.fixture
def terminal(box):
    box.require("bash")
    opened = Terminal(box)
    yield opened
    os.close(opened.master)
    os.close(opened.slave)


def test_ctrl_z_and_ctrl_c_reach_the_job_and_not_the_sandbox(terminal):
    terminal.type(b"sh -c 'echo job$((1 + 1)); exec sleep 600'\n")
    terminal.expect(b"job2")
    terminal.type(b"\x1a")
    terminal.expect(b"Stopped")
    terminal.type(b"sh -c 'echo job$((1 + 2)); exec sleep 600'\n")
    terminal.expect(b"job3")
    terminal.type(b"\x03")
    terminal.expect(b"ready> ")
    terminal.type(b"echo code$?\n")
    terminal.expect(b"code130")


def test_the_size_follows_the_window_and_the_settings_are_restored(terminal):
    terminal.type(b"stty size\n")
    terminal.expect(b"24 80")
    terminal.resize(50, 132)
    terminal.type(b'until [ "$(stty size)" != "24 80" ]; do sleep 0.05; done; stty size; exit 7\n')
    terminal.expect(b"50 132")
    assert terminal.cli.wait(timeout=60) == 7
    assert termios.tcgetattr(terminal.slave) == terminal.settings
