"""Run untrusted Python behind an operating-system boundary.

>>> import hutch
>>> hutch.run("print(6 * 7)", timeout=2).stdout
'42\\n'
"""

import importlib as _importlib
import typing as _typing

from ._checkpoint import AsyncCheckpoint, Checkpoint
from ._errors import (
    CheckpointError,
    ConflictError,
    HutchError,
    InstallError,
    OptionError,
    SandboxError,
    SessionEndedError,
    UnavailableError,
)
from ._platform import require_linux as _require_linux
from ._process import AsyncProcess, Process
from ._result import Case, Denial, GuestError, Result, SandboxInfo, TestOutcome, Usage
from ._sandbox import Job, Sandbox
from ._session import Session
from ._shortcut import run
from ._watcher import AsyncWatcher, FileEvent, Watcher
from ._workspace import FileInfo

if _typing.TYPE_CHECKING:
    from ._async import AsyncSandbox, AsyncSession
    from ._changes import Change, Changes
    from ._remote import connect, connect_async

__version__ = "0.1.0"

__all__ = [
    "AsyncCheckpoint",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSession",
    "AsyncWatcher",
    "Case",
    "Change",
    "Changes",
    "Checkpoint",
    "CheckpointError",
    "ConflictError",
    "Denial",
    "FileEvent",
    "FileInfo",
    "GuestError",
    "HutchError",
    "InstallError",
    "Job",
    "OptionError",
    "Process",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxInfo",
    "Session",
    "SessionEndedError",
    "TestOutcome",
    "UnavailableError",
    "Usage",
    "Watcher",
    "connect",
    "connect_async",
    "run",
]

# Loaded at first use, since they import much that most programs do not need.
_LAZY = {
    "AsyncSandbox": "._async",
    "AsyncSession": "._async",
    "Change": "._changes",
    "Changes": "._changes",
    "connect": "._remote",
    "connect_async": "._remote",
}
_SUBMODULES = ("deepagents", "image", "inspect_ai", "pydantic_ai", "ray", "smolagents")

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "image":
            _require_linux("hutch.image")
        if name in _SUBMODULES:
            return _importlib.import_module(f".{name}", __name__)
        if name in _LAZY:
            return getattr(_importlib.import_module(_LAZY[name], __name__), name)
        raise AttributeError(f"module 'hutch' has no attribute {name!r}")
