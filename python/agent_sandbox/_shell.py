"""A shell that lasts, in an open sandbox."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from ctypes import c_void_p
from typing import TYPE_CHECKING

from ._errors import SandboxClosedError
from ._handle import Handle
from ._job import Job, OnOutput
from ._library import Data, Text, create, lib
from ._results import Result, take_result

if TYPE_CHECKING:
    from ._box import Box


class Shell:
    """What `Box.shell` returns: bash, or sh where there is none. Commands take turns."""

    def __init__(self, box: Box, handle: Handle) -> None:
        self._box, self._handle = box, handle

    def __enter__(self) -> Shell:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        command: str,
        *,
        cwd: Text | None = None,
        env: Mapping[str, Text] | None = None,
        stdin: Data | None = None,
        timeout: float | None = None,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
    ) -> Result:
        """Run a command with the folder, variables and functions that earlier ones left.

        `env` is for this command only, and `cwd` lasts as `cd` does. A timeout ends what
        this command started, and spares the shell and its earlier background jobs.
        """
        job = Job(command, None, "bash", stdin, env, cwd, timeout)

        def work(_sandbox: c_void_p) -> Result:
            with self._handle.use() as shell, job.attended(on_stdout, on_stderr) as built:
                return take_result(create(lib.asb_shell_run, shell, built))

        return self._box._call(work)

    def close(self) -> None:
        """End it and its background jobs, once a command in progress has returned."""
        with contextlib.suppress(SandboxClosedError), self._box._handle.use():
            self._handle.close()
            self._box._shells.discard(self._handle)
