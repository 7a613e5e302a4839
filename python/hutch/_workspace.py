"""A session's commands, processes and files, for all four clients. Like _core.py, it does no I/O itself.

Each method sends operations; src/untrusted/operation.h describes them.
"""

from __future__ import annotations

import abc
import contextlib
import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from . import _options, _wire
from ._errors import OptionError, SandboxError, SessionEndedError
from ._options import operation_fields
from ._process import AsyncProcess, guest_fields, guest_items
from ._watcher import AsyncWatcher

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from typing_extensions import Unpack

    from ._changes import Changes
    from ._options import Command, CommandOptions, Content, OutputHandler, StartOptions, StrPath
    from ._overlays import Baseline
    from ._provider import Provider
    from ._result import Result

_PART_BYTES = 4 << 20


@dataclass(frozen=True)
class FileInfo:
    """A file as the guest describes it. `kind` is "file", "folder", "link" or "other"."""

    name: str
    kind: str
    size: int
    mode: int
    modified: float
    target: str | None  # where it leads, if it is a link
    target_kind: str | None = None  # the kind of what is there, if anything is


def _file_info(value: object) -> FileInfo:
    return FileInfo(
        **guest_fields(
            value,
            name=str,
            kind=str,
            size=int,
            mode=int,
            modified=int | float,
            target=str | None,
            target_kind=str | None,
        )
    )


class WorkspaceCore(abc.ABC):
    _supervisor: Provider
    _baseline: Baseline | None = None
    _rollbacks = 0  # each one ends the session's processes, and their numbers are then used again

    @abc.abstractmethod
    def _turn(self) -> AbstractAsyncContextManager[None]:
        """Waits until no snippet is running."""

    @abc.abstractmethod
    async def _operate(
        self, operation: str, fields: _wire.Parts, on_output: OutputHandler | None = None
    ) -> Result: ...

    async def _perform(self, operation: str, fields: _wire.Parts) -> Result:
        """For an operation that has no result to give if it is cut short."""
        result = await self._operate(operation, fields)
        if not result.ok:
            raise SessionEndedError("the session has ended")
        return result

    async def _on_files(self, operation: str, **fields: object) -> Result:
        record = operation_fields(**fields)
        async with self._turn():
            return await self._perform(operation, record)

    async def exec(self, command: Command, **options: Unpack[CommandOptions]) -> Result:
        """Run a command, and wait for it. Text goes to `sh`; a list is a program and its arguments."""
        return await self._operate(
            "exec", _options.command_fields(command, options), options.get("on_output")
        )

    async def start(self, command: Command, **options: Unpack[StartOptions]) -> AsyncProcess:
        """Start a command in the background. While it lives, the session is not paused between calls."""
        return AsyncProcess(
            self, (await self._perform("start", _options.start_fields(command, options))).value
        )

    async def processes(self) -> list[AsyncProcess]:
        """Those that `start` began and that still run, oldest first."""
        found = [AsyncProcess(self, each) for each in guest_items(await self._perform("list_processes", []))]
        return [process for process in found if process.returncode is None]

    async def write_file(
        self, path: StrPath, data: Content, *, append: bool = False, gzip: bool = False
    ) -> None:
        """Create or replace a file, and the folders above it. A relative path starts at `workdir`."""
        await self._on_files("write_file", path=path, data=data, append=append or None, gzip=gzip or None)

    async def read_file(self, path: StrPath, *, offset: int = 0, size: int | None = None) -> bytes:
        """If there is no such file, raises an OptionError that is also a FileNotFoundError."""
        files = (await self._on_files("read_file", path=path, offset=offset or None, size=size)).files
        if not files:
            raise SandboxError("the session sent no file; the guest has tampered with its answer")
        return files.popitem()[1]

    async def list_files(self, path: StrPath = ".") -> list[str]:
        """The regular files beneath a folder, at any depth, relative to it and sorted."""
        return sorted((await self._on_files("list_files", path=path)).files)

    async def list_dir(self, path: StrPath = ".", *, depth: int | None = None) -> list[FileInfo]:
        """All that is directly in a folder, or down to `depth` levels, sorted. Links are not followed."""
        return [*map(_file_info, guest_items(await self._on_files("list_dir", path=path, depth=depth)))]

    async def watch(self, path: StrPath = ".", *, recursive: bool = False) -> AsyncWatcher:
        """Start to watch a folder, and with `recursive` all beneath it, for changes."""
        fields = operation_fields(path=path, recursive=recursive)
        return AsyncWatcher(self, (await self._perform("watch", fields)).value)

    async def stat(self, path: StrPath) -> FileInfo:
        """Describe a file or a folder. For a link, it describes what that leads to."""
        return _file_info((await self._on_files("stat", path=path)).value)

    async def real_path(self, path: StrPath = ".") -> str:
        """The absolute path that the guest's commands would reach, with links resolved. It need not exist."""
        return str(guest_fields((await self._on_files("real_path", path=path)).value, path=str)["path"])

    async def make_dir(self, path: StrPath) -> None:
        """Create a folder and those above it, unless they exist."""
        await self._on_files("make_dir", path=path)

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        """Remove a file, a link or an empty folder; with `recursive`, also a folder and all that it holds."""
        await self._on_files("remove", path=path, recursive=recursive)

    async def rename(self, old: StrPath, new: StrPath) -> None:
        """Move a file or a folder, replacing a file at `new`."""
        await self._on_files("rename", path=old, to=new)

    async def changes(self, *, overlay: StrPath | None = None, include_git: bool = False) -> Changes:
        """What the guest has done to its `overlays`, or to the one at the guest path `overlay`."""
        from ._changes import Changes

        only = overlay if overlay is None else _options.path_bytes(overlay)
        parts = (await self._on_files("changes", overlay=only, include_git=include_git)).files
        return await self._supervisor.runtime.call_blocking(
            partial(Changes, parts, self._baseline, include_git)
        )

    async def upload(self, source: StrPath, path: StrPath) -> None:
        """Copy a file of the host into the session, in parts, so that it is never in memory whole."""
        call = self._supervisor.runtime.call_blocking
        await self._supervisor.open()
        size = min(int(self._supervisor.facts.get("max_body", 0)) or _PART_BYTES, _PART_BYTES)
        with await call(lambda: open(source, "rb")) as file:
            await self.write_file(path, await call(partial(file.read, size)))
            while part := await call(partial(file.read, size)):
                await self.write_file(path, part, append=True)

    async def download(self, path: StrPath, destination: StrPath, *, max_bytes: int = 1 << 30) -> None:
        """Copy a file of the session to the host, in parts. `destination` is replaced only once it is whole.

        A guest can fake a file of any length, so a longer one than `max_bytes` raises OptionError.
        """
        call, unfinished = (
            self._supervisor.runtime.call_blocking,
            f"{os.fspath(destination)}.{os.urandom(4).hex()}",
        )
        try:
            with await call(lambda: open(unfinished, "xb")) as file:
                while part := await self.read_file(path, offset=file.tell(), size=_PART_BYTES):
                    if file.tell() + len(part) > max_bytes:
                        raise OptionError(f"{os.fspath(path)!r} is longer than max_bytes")
                    await call(partial(file.write, part))
            os.replace(unfinished, destination)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(unfinished)
