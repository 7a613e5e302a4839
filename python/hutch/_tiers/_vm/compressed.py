"""Unpacks a kernel and its modules, in whichever format their distribution chose."""

import gzip
import lzma
import subprocess
import sys
import zlib
from pathlib import Path

from hutch._errors import OptionError, UnavailableError

SUFFIXES = {b"\x1f\x8b": ".gz", b"\xfd7zXZ": ".xz", b"\x28\xb5\x2f\xfd": ".zst", b"\x02\x21\x4c\x18": ".lz4"}


def unpack(path: Path, content: bytes, suffix: str) -> bytes:
    """Content with any other suffix is returned as it is. `path` is for errors."""
    try:
        if suffix == ".lz4":
            return subprocess.run(["lz4", "-dc"], input=content, capture_output=True, check=True).stdout
        if suffix == ".zst":
            return _unpack_zstd(content)
        if suffix == ".xz":
            return lzma.decompress(content)
        return gzip.decompress(content) if suffix == ".gz" else content
    except FileNotFoundError:
        raise UnavailableError(f"unpacking {path} needs lz4: apt install lz4") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, subprocess.CalledProcessError) as error:
        raise OptionError(f"cannot unpack {path}: {error}") from None


def _unpack_zstd(content: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        return zstd.decompress(content)
    except zstd.ZstdError as error:
        raise OSError(str(error)) from None
