"""Bounds what uv may do at a guest's request: its time, and the host's disk that it fills."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hutch._errors import InstallError
from hutch.image._manifest import walk

_MAX_SECONDS = 600
_POLL_SECONDS = 0.1
_BLOCK_BYTES = 4096


def bytes_in(folder: Path) -> int:
    """Each file takes whole blocks, so that many empty ones count too."""
    total = 0
    for path in walk(folder):
        with suppress(FileNotFoundError):
            total += (path.lstat().st_size // _BLOCK_BYTES + 1) * _BLOCK_BYTES
    return total


class Watch:
    def __init__(self, folder: Path, max_bytes: int, too_large: str, stop: threading.Event) -> None:
        self._folder, self._max_bytes, self._too_large, self._stop = folder, max_bytes, too_large, stop
        self._deadline = time.monotonic() + _MAX_SECONDS
        self._reason: str | None = None

    @contextmanager
    def over(self, process: "subprocess.Popen[str]") -> Iterator[None]:
        """Kills the process, and raises, if it passes a bound during the block."""
        ended = threading.Event()
        thread = threading.Thread(target=self._poll, args=(process, ended), daemon=True)
        thread.start()
        try:
            yield
        except BaseException:
            process.kill()
            raise
        finally:
            ended.set()
            thread.join()
        if self._reason:
            raise InstallError(self._reason)

    def _poll(self, process: "subprocess.Popen[str]", ended: threading.Event) -> None:
        while not self._reason and not ended.wait(_POLL_SECONDS):
            # uv renames and removes folders as it goes. The next look sees the result.
            with suppress(OSError):
                self._reason = self._passed()
        if self._reason:
            process.kill()

    def _passed(self) -> str | None:
        if self._stop.is_set():
            return "the installation was interrupted"
        if time.monotonic() > self._deadline:
            return f"the packages did not arrive within {_MAX_SECONDS // 60} minutes"
        return self._too_large if bytes_in(self._folder) > self._max_bytes else None
