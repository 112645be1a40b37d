"""Inspect AI's sandbox provider. Only Inspect imports this, through the package's entry point."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    sandboxenv,
)

from ._async import AsyncBox, AsyncSandbox
from ._errors import SandboxError, UsageError
from ._results import Result

_TIMEOUT_SECONDS = 60 * 60  # the most that a policy allows
_LIFETIME_SECONDS = 24 * 60 * 60
_CANNOT_RUN = 126  # a shell's code for a command that was found and could not be started
_IS_READ_ONLY = 'test -f "$1" && ! test -w "$1"'


def _sandbox_for(config: SandboxEnvironmentConfigType | None) -> AsyncSandbox:
    output_limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
    if config is None:
        # Inspect has time limits of its own, and expects none where a task names none.
        return AsyncSandbox(
            "agent",
            output_limit=output_limit,
            timeout=_TIMEOUT_SECONDS,
            lifetime=_LIFETIME_SECONDS,
            tmp_exec=True,  # Inspect runs a sample's setup script from /tmp
        )
    if not isinstance(config, str) or not config.endswith(".ini"):
        raise UsageError(
            f"cannot configure agent-sandbox with {config!r}",
            "name a profile's .ini file, which may say 'extends = agent'",
        )
    return AsyncSandbox(os.path.abspath(config), output_limit=output_limit)


def _not_started(reason: str) -> ExecResult[str]:
    return ExecResult(False, _CANNOT_RUN, "", f"agent-sandbox: {reason}\n")


def _was_denied(result: Result, program: str) -> bool:
    """Whether execve() refused the program itself, and not something that it ran."""
    refusal = f"agent-sandbox: cannot run '{program}': Permission denied\n"
    return result.exit_code == _CANNOT_RUN and result.stderr == refusal


@contextlib.contextmanager
def _naming(file: str) -> Iterator[None]:
    """Inspect tells the model an error's `filename`."""
    try:
        yield
    except OSError as error:
        error.filename = file
        raise


@sandboxenv(name="agent-sandbox")
class AgentSandboxEnvironment(SandboxEnvironment):
    """One open sandbox for each sample."""

    def __init__(self, box: AsyncBox) -> None:
        super().__init__()
        self._box = box
        self._output_limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * len(os.sched_getaffinity(0))

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        _sandbox_for(config)  # so that a wrong profile fails once, before any sample

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": cls(await _sandbox_for(config).open())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._box.close()

    async def _runs_as(self, user: str) -> bool:
        identity = await self._box.exec("id -u; id -un")
        return user in identity.stdout.splitlines()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """No command is retried: no daemon can have lost it, and it may not be safe to repeat."""
        if user is not None and not await self._runs_as(user):
            return _not_started(f"cannot run as {user!r}: a sandbox has only its own user")
        if timeout is not None:
            timeout = min(timeout, _TIMEOUT_SECONDS)
        try:
            result = await self._box.exec(cmd, stdin=input, cwd=cwd, env=env, timeout=timeout)
        except UsageError as error:  # such as a missing folder, which a model can mend
            return _not_started(str(error))

        if result.status == "error":
            raise SandboxError(result.error or "the sandbox was lost")
        if result.timed_out:
            raise TimeoutError(f"the command timed out after {result.duration_s:.0f} s")
        if result.output_truncated:
            raise OutputLimitExceededError(self._output_limit, result.stdout + result.stderr)
        if _was_denied(result, cmd[0]):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        return ExecResult(result.ok, result.exit_code, result.stdout, result.stderr)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        with _naming(file):
            # Box.write replaces a read-only file, and Inspect wants what open() would do.
            # The race is harmless: the sandbox's user could as well have run chmod.
            read_only = await self._box.exec(["sh", "-c", _IS_READ_ONLY, "sh", file])
            if read_only.ok:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            await self._box.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False]) -> bytes: ...

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        with _naming(file):
            data = await self._box.read(file)
        if len(data) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data
