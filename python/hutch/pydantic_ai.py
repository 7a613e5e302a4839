"""Give a Pydantic AI agent's runs a workspace in a session: `Agent(capabilities=[HutchWorkspace(box)])`."""

from __future__ import annotations

import contextlib
import posixpath
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ._adapters import as_os_errors, exit_code, limits_met, with_limits_met
from ._async import AsyncSandbox, AsyncSession
from ._errors import HutchError, OptionError, SessionEndedError
from ._text import parse_seconds

if TYPE_CHECKING:
    from pydantic_ai import RunContext
    from pydantic_ai.workspaces import WorkspaceCommand
    from typing_extensions import Unpack

    from ._options import SessionOptions
    from ._workspace import FileInfo

__all__ = ["HutchWorkspace", "HutchWorkspaceBackend"]

_PROVIDER = "hutch"


@dataclass
class _Held:
    session: AsyncSession
    used: float = field(default_factory=time.monotonic)


class HutchWorkspace(AbstractCapability[Any]):
    """Each conversation gets a session of its own. The keywords are those of `box.session`.

    A run that continues a conversation continues in its session. That lasts until `destroy` is called, it has
    been unused for the Sandbox's `idle_timeout`, or the Sandbox is closed.
    """

    def __init__(self, box: AsyncSandbox, **options: Unpack[SessionOptions]) -> None:
        if not isinstance(box, AsyncSandbox):
            raise OptionError(
                "HutchWorkspace needs a hutch.AsyncSandbox, or a client from hutch.connect_async"
            )
        if "idle_timeout" in options:
            raise OptionError("idle_timeout is set on the Sandbox, not on a HutchWorkspace")
        super().__init__()
        options.setdefault("collect", [])
        self._box, self._options = box, options
        self._held: dict[str, _Held] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a live Sandbox, so an agent's specification cannot describe it."""

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> HutchWorkspaceBackend | None:
        return self.backend(ref) if ref is None or ref.provider == _PROVIDER else None

    def backend(self, ref: WorkspaceRef | None = None) -> HutchWorkspaceBackend:
        """For `agent.run(workspace=...)`. With no `ref`, its first operation starts a session."""
        return HutchWorkspaceBackend(self, ref)

    def session(self, ref: WorkspaceRef) -> AsyncSession:
        """The session behind a workspace, for hutch's own methods, such as `changes`."""
        if ref.provider != _PROVIDER or not (held := self._held.get(ref.id)):
            raise WorkspaceUnavailableError(
                f"the workspace {ref.id} has ended, or is not this HutchWorkspace's"
            )
        held.used = time.monotonic()
        return held.session

    async def destroy(self, ref: WorkspaceRef) -> None:
        """End the workspace's session, unless it has ended."""
        if ref.provider == _PROVIDER and (held := self._held.pop(ref.id, None)):
            await held.session.close()

    def _create(self) -> WorkspaceRef:
        """A session starts at its first use, so nothing here can be cancelled or happen twice."""
        ref = WorkspaceRef(provider=_PROVIDER, id=uuid.uuid4().hex)
        self._held[ref.id] = _Held(self._box.session(**self._options))
        return ref

    async def _forget_expired(self) -> None:
        """An expired session holds a connection until it is closed. Asking one sooner would count as use."""
        await self._box
        oldest = time.monotonic() - parse_seconds(self._box._supervisor.facts["idle_timeout"]) - 1
        for name in [name for name, held in self._held.items() if held.used < oldest]:
            ref = WorkspaceRef(provider=_PROVIDER, id=name)
            try:
                await self.session(ref).processes()
            except (SessionEndedError, WorkspaceUnavailableError):
                await self.destroy(ref)
            except HutchError:
                continue  # it lives, and its troubles are not the new conversation's


class HutchWorkspaceBackend:
    """One session's commands and files. `HutchWorkspace.backend` makes it."""

    def __init__(self, owner: HutchWorkspace, ref: WorkspaceRef | None) -> None:
        self._owner, self._ref = owner, ref

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[AsyncSession]:
        if self._ref is None:
            self._ref = self._owner._create()
            await self._owner._forget_expired()
        try:
            yield self._owner.session(self._ref)
        except SessionEndedError as error:
            raise WorkspaceUnavailableError(str(error)) from error

    @contextlib.asynccontextmanager
    async def _files(self) -> AsyncIterator[AsyncSession]:
        async with self._session() as session:
            with as_os_errors():
                yield session

    async def working_dir(self) -> str:
        return await self.realpath(".")

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give text with shell=True, or a list of arguments with shell=False")
        async with self._session() as session:
            result = await session.exec(command, cwd=cwd, env=env, timeout=timeout, keep_running=True)
        if result.session_ended:
            raise WorkspaceUnavailableError(limits_met(result))
        if result.status == "timeout":
            raise WorkspaceTimeoutError(limits_met(result), stdout=result.stdout, stderr=result.stderr)
        if result.status == "output_limit":
            limit = len(result.stdout_bytes) + len(result.stderr_bytes)
            raise WorkspaceOutputLimitError(
                limits_met(result), limit=limit, stdout=result.stdout, stderr=result.stderr
            )
        stderr = with_limits_met(result.stderr, result)
        return CommandResult(exit_code=exit_code(result), stdout=result.stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._files() as session:
            return await session.read_file(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._files() as session:
            await session.write_file(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._files() as session:
            info = await session.stat(path)
        if info.kind == "link":
            raise FileNotFoundError(f"the link {path!r} leads nowhere")
        return _entry(path, info)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def list_dir(self, path: str) -> list[FileEntry]:
        entries = []
        async with self._files() as session:
            for info in await session.list_dir(path):
                child = posixpath.join(path, info.name)
                entries.append(_entry(child, await session.stat(child) if info.kind == "link" else info))
        return entries

    async def make_dir(self, path: str) -> None:
        async with self._files() as session:
            await session.make_dir(path)

    async def remove(self, path: str) -> None:
        if _is_within(await self.working_dir(), await self.realpath(path)) and not await self._is_link(path):
            raise ValueError(f"cannot remove {path!r}: it is the working folder, or holds it")
        async with self._files() as session:
            await session.remove(path, recursive=True)

    async def move(self, src: str, dst: str) -> None:
        async with self._files() as session:
            await session.make_dir(posixpath.dirname(dst))
            await session.rename(src, dst)

    async def realpath(self, path: str) -> str:
        async with self._files() as session:
            return await session.real_path(path)

    async def _is_link(self, path: str) -> bool:
        async with self._files() as session:
            return (await session.stat(path)).target is not None


def _entry(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.kind == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.kind == "folder", size=size)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
