"""`Session`: the blocking form of `SessionCore`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._blocking import blocking, finish
from ._core import SessionCore

if TYPE_CHECKING:
    from typing_extensions import Self


class Session:
    """Variables and files last from one snippet to the next. Requests from several threads take turns."""

    def __init__(self, core: SessionCore) -> None:
        self._core = core
        finish(core._start())

    run = blocking(SessionCore.run)
    write_file = blocking(SessionCore.write_file)
    read_file = blocking(SessionCore.read_file)
    list_files = blocking(SessionCore.list_files)
    interrupt = blocking(SessionCore.interrupt)
    close = blocking(SessionCore.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
