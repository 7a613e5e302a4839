"""Run untrusted Python behind an operating-system boundary.

>>> import hutch
>>> hutch.run("print(6 * 7)", timeout=2).stdout
'42\\n'
"""

import importlib as _importlib
import typing as _typing

from ._errors import HutchError, OptionError, SandboxError, SessionEndedError, UnavailableError
from ._result import Case, Denial, GuestError, Result, SandboxInfo, Usage
from ._sandbox import Job, Sandbox
from ._session import Session
from ._shortcut import run

if _typing.TYPE_CHECKING:
    from ._async import AsyncSandbox, AsyncSession
    from ._remote import connect, connect_async

__version__ = "0.1.0"

__all__ = [
    "AsyncSandbox",
    "AsyncSession",
    "Case",
    "Denial",
    "GuestError",
    "HutchError",
    "Job",
    "OptionError",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxInfo",
    "Session",
    "SessionEndedError",
    "UnavailableError",
    "Usage",
    "connect",
    "connect_async",
    "run",
]

# Loaded at first use, since they import much that most programs do not need.
_LAZY = {
    "AsyncSandbox": "._async",
    "AsyncSession": "._async",
    "connect": "._remote",
    "connect_async": "._remote",
}
_SUBMODULES = ("image", "ray", "smolagents")

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f".{name}", __name__)
        if name in _LAZY:
            return getattr(_importlib.import_module(_LAZY[name], __name__), name)
        raise AttributeError(f"module 'hutch' has no attribute {name!r}")
