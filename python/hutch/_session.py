"""`Session`: the blocking form of `SessionCore`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._blocking import blocking, finish
from ._checkpoint import Checkpoint
from ._core import SessionCore
from ._process import Process
from ._watcher import Watcher

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from typing_extensions import Self, Unpack

    from ._options import Command, ForkOptions, StartOptions, StrPath


class Session:
    """Variables and files last from one snippet to the next. Snippets from several threads take turns."""

    def __init__(self, core: SessionCore) -> None:
        self._core = core
        finish(core._start())

    run = blocking(SessionCore.run)
    exec = blocking(SessionCore.exec)
    write_file = blocking(SessionCore.write_file)
    read_file = blocking(SessionCore.read_file)
    list_files = blocking(SessionCore.list_files)
    list_dir = blocking(SessionCore.list_dir)
    stat = blocking(SessionCore.stat)
    real_path = blocking(SessionCore.real_path)
    make_dir = blocking(SessionCore.make_dir)
    remove = blocking(SessionCore.remove)
    rename = blocking(SessionCore.rename)
    changes = blocking(SessionCore.changes)
    upload = blocking(SessionCore.upload)
    download = blocking(SessionCore.download)
    install = blocking(SessionCore.install)
    rollback = blocking(SessionCore.rollback)
    interrupt = blocking(SessionCore.interrupt)
    close = blocking(SessionCore.close)

    def checkpoint(self) -> Checkpoint:
        """Save the interpreter and the writable files. CheckpointError names what cannot be kept."""
        return Checkpoint(finish(self._core.checkpoint()))

    def fork(self, **options: Unpack[ForkOptions]) -> Session:
        """An independent copy of this session, in a sandbox of its own. The keywords replace this one's."""
        return Session(SessionCore(self._core._supervisor, options, self._core))

    def start(self, command: Command, **options: Unpack[StartOptions]) -> Process:
        """Start a command in the background. While it lives, the session is not paused between calls."""
        return Process(finish(self._core.start(command, **options)))

    def processes(self) -> list[Process]:
        """Those that `start` began and that still run, oldest first."""
        return [*map(Process, finish(self._core.processes()))]

    def watch(self, path: StrPath = ".", *, recursive: bool = False) -> Watcher:
        """Start to watch a folder, and with `recursive` all beneath it, for changes."""
        return Watcher(finish(self._core.watch(path, recursive=recursive)))

    def forward(self, port: int, *, local_port: int = 0) -> AbstractContextManager[tuple[str, int]]:
        """Inside `with`, connections to the (host, port) that this gives reach the guest's `port`."""
        from ._forward import forward

        return forward(self._core, port, local_port)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
