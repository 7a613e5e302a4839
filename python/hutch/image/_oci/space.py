"""How much disk space a container image may take."""

import shutil
import threading
from pathlib import Path

from hutch.image._errors import BuildError

MIB = 1 << 20
_DEFAULT_BYTES = 20 << 30
# Real images unpack to about three times their download, and a file of zeros to a thousand times.
_MAX_EXPANSION = 50
_ALWAYS_ALLOWED_BYTES = 256 * MIB
_KEPT_FREE_BYTES = 256 * MIB
_BLOCK_BYTES = 4096
_ADVICE = "if that is expected, raise max_base_mb in a policy file (--policy)"


class Allowance:
    """The bytes that one step may write under `folder`. `max_mb` is the policy's `max_base_mb`."""

    def __init__(self, folder: Path, max_mb: int | None, download_bytes: int | None = None) -> None:
        limit = _DEFAULT_BYTES if max_mb is None else max_mb * MIB
        if max_mb is None and download_bytes is not None:
            limit = min(limit, _ALWAYS_ALLOWED_BYTES + _MAX_EXPANSION * download_bytes)
        room = max(0, shutil.disk_usage(folder).free - _KEPT_FREE_BYTES)
        self.max_bytes = min(limit, room)
        self._advice = _ADVICE if limit <= room else f"that is all the room there is in {folder}"
        self._spent_bytes = 0
        self._lock = threading.Lock()

    def check(self, size_bytes: int) -> None:
        if size_bytes > self.max_bytes:
            raise BuildError(f"the image takes more than {self.max_bytes // MIB} MiB; {self._advice}")

    def spend(self, size_bytes: int) -> None:
        """Call it before writing. Even an empty file or a link takes a block."""
        with self._lock:
            self._spent_bytes += max(size_bytes, _BLOCK_BYTES)
            self.check(self._spent_bytes)
