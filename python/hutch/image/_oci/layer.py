"""Reads a layer's entries with `tarfile`, within limits that `tarfile` does not have. It extracts nothing."""

import gzip
import hashlib
import io
import sys
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from hutch.image._errors import BuildError
from hutch.image._oci.space import MIB, Allowance
from hutch.image._text import printable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# For all the headers of one entry. tarfile holds them in memory, and an extended attribute has up to 64 KiB.
_MAX_HEADER_BYTES = 128 << 10
_MAX_GLOBAL_HEADERS = 32
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError)
# What tarfile lets out when the numbers in an extended header are nonsense, or such headers never end.
_BAD_HEADER = (ValueError, IndexError, OverflowError, RecursionError)


class _Stream:
    """The uncompressed bytes, hashed as they pass. It moves only forward, and not beyond `end`."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self._position = 0
        self.end = _MAX_HEADER_BYTES
        self.hash = hashlib.sha256()
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if size < 0 or self._position + size > self.end:
            raise BuildError("an entry's header is too large")
        self.last_read = self._file.read(size)
        self.hash.update(self.last_read)
        self._position += len(self.last_read)
        return self.last_read

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self.read(position - self._position)


class Layer:
    def __init__(self, file: io.BufferedIOBase, allowance: Allowance) -> None:
        self._stream = _Stream(file)
        self._allowance = allowance
        self._unread_bytes = 0

    def entries(self) -> Iterator[tarfile.TarInfo]:
        """Each is charged to the allowance before it is returned."""
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], self._stream), encoding="utf-8")
        start = 0
        while (entry := archive.next()) is not None:
            vars(archive)["members"].clear()  # It would keep every header.
            if entry.issparse() or entry.size < 0 or len(archive.pax_headers) > _MAX_GLOBAL_HEADERS:
                raise BuildError(f"{entry.name[:200]!r} is a sparse file, or has a damaged header")
            self._unread_bytes = entry.size if entry.isreg() else 0
            self._allowance.spend(self._stream.tell() - start + self._unread_bytes)
            self._stream.end = self._stream.tell() + self._unread_bytes + _MAX_HEADER_BYTES
            yield entry
            for _ in self.content():
                pass
            start = self._stream.tell()
        # tarfile takes a damaged header for the end of the archive.
        if any(self._stream.last_read):
            raise BuildError("it has a damaged header")

    def content(self) -> Iterator[bytes]:
        """Of the latest entry."""
        while self._unread_bytes:
            if not (block := self._stream.read(min(self._unread_bytes, MIB))):
                raise BuildError("it ends in the middle of a file")
            self._unread_bytes -= len(block)
            yield block

    def digest(self) -> str:
        """Of the whole uncompressed layer. Call it after the last entry."""
        self._stream.end = sys.maxsize
        while padding := self._stream.read(MIB):
            self._allowance.spend(len(padding))
        return f"sha256:{self._stream.hash.hexdigest()}"


@contextmanager
def open_layer(path: Path, allowance: Allowance) -> Iterator[Layer]:
    try:
        with _decompressed(path) as file:
            yield Layer(file, allowance)
    except (*_DAMAGE, *_BAD_HEADER) as error:
        raise BuildError(f"it is not a whole tar archive ({printable(str(error))[:200]})") from None


def _decompressed(path: Path) -> io.BufferedIOBase:
    """Goes by the content, as Docker does, because many images give the wrong media type."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(path)
    return zstd.ZstdFile(path) if magic == b"\x28\xb5\x2f\xfd" else path.open("rb")
