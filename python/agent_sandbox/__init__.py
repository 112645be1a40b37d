"""Run code that nobody has read under a named hardening profile.

from agent_sandbox import Sandbox

print(Sandbox().run(code="print(6 * 7)").stdout)
"""

from ._async import AsyncBox, AsyncProcess, AsyncSandbox, AsyncShell
from ._box import Box
from ._errors import RefusedError, SandboxClosedError, SandboxError, SandboxWarning, UsageError
from ._library import lib as _lib
from ._policy import Limits
from ._process import Process
from ._results import Cell, CellError, Entry, Output, Result
from ._review import Change
from ._sandbox import Sandbox
from ._shell import Shell

__version__: str = _lib.asb_version().decode()
__all__ = [
    "AsyncBox",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncShell",
    "Box",
    "Cell",
    "CellError",
    "Change",
    "Entry",
    "Limits",
    "Output",
    "Process",
    "RefusedError",
    "Result",
    "Sandbox",
    "SandboxClosedError",
    "SandboxError",
    "SandboxWarning",
    "Shell",
    "UsageError",
]
