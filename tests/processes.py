"""Finding a sandbox's processes from the host.

A listed process can end before the next line runs: a slot is still being reset after its answer,
and killing one process ends others. So read and signal what was listed only through these.
"""

import contextlib
import glob
import os
import secrets
from pathlib import Path

from helpers import wait_until


def processes_where(matches):
    """The /proc folders of the processes whose command line, as bytes, `matches`.

    That line is empty while a process execs, so one that was found can be missed by the next look.
    Wait for the last program of a chain, and keep what that wait returned.
    """
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if matches((process / "cmdline").read_bytes()):
                found.append(process)
        except OSError:
            continue
    return found


def processes_with(text):
    return processes_where(lambda line: text.encode() in line)


def children(pid):
    found = []
    # Unlike Path.glob, this does not raise when the process ends under it.
    for listing in map(Path, glob.glob(f"/proc/{pid}/task/*/children")):
        try:
            found += [int(word) for word in listing.read_text().split()]
        except OSError:
            continue
    return found


def descendants(pid):
    """The ids of every process below `pid`."""
    return [each for child in children(pid) for each in (child, *descendants(child))]


def state_of(pid):
    """The kernel's letter for it. One that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def is_running(pid):
    return state_of(pid) != "Z"


def name_of(pid):
    """Empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/comm").read_text().removesuffix("\n")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def signal_each(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Sleeper:
    """A command that sleeps for an hour, and can be told from every other process on the host."""

    def __init__(self):
        self.argv = ["sleep", f"3600.{secrets.randbelow(10**12):012}"]
        self.line = " ".join(self.argv)

    def running(self):
        wanted = "\0".join([*self.argv, ""]).encode()
        return processes_where(lambda line: line == wanted)

    def await_start(self):
        """Return its /proc folder."""
        return wait_until(self.running, "the command to start")[0]
