"""Which shared libraries a program needs, read from its headers with pyelftools.

`ldd` would find them by running the loader on the file, which is not safe for an image's untrusted files.

This uses pyelftools' record layouts and not its `ELFFile`, which is five times slower, reads strings of any
length, and refuses what the loader accepts: a damaged section table, or a path that is not UTF-8.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from collections.abc import Iterator

    from elftools.construct import Construct
    from elftools.elf.structs import ELFStructs

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian: all that the microVM runs
_MAX_RECORDS = 4096
_MAX_STRING_BYTES = 4096


@dataclass
class Needs:
    loader: str | None = None
    libraries: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)


def needs(path: str) -> Needs | None:
    """None if `path` is not a well-formed ELF file."""
    from elftools.construct import ConstructError

    try:
        with open(path, "rb") as file:
            return _read(file) if file.read(len(_MAGIC)) == _MAGIC else None
    except (ConstructError, OSError, ValueError, OverflowError):
        return None


@cache
def _layouts() -> ELFStructs:
    from elftools.elf.structs import ELFStructs

    layouts = ELFStructs(little_endian=True, elfclass=64)
    layouts.create_basic_structs()
    layouts.create_advanced_structs()
    return layouts


def _read(file: BinaryIO) -> Needs:
    found, layouts = Needs(), _layouts()
    (header,) = _records(file, layouts.Elf_Ehdr, 0, 1)
    segments = list(_records(file, layouts.Elf_Phdr, header.e_phoff, header.e_phnum))
    by_type = {segment.p_type: segment for segment in segments}
    if "PT_INTERP" in by_type:
        found.loader = _string(file, by_type["PT_INTERP"].p_offset)
    tags = _tags(file, by_type["PT_DYNAMIC"]) if "PT_DYNAMIC" in by_type else []
    for tag in tags:
        if tag.d_tag == "DT_NEEDED":
            found.libraries.append(_string(file, _string_table(segments, tags) + tag.d_val))
        elif tag.d_tag in ("DT_RPATH", "DT_RUNPATH"):
            found.search += _string(file, _string_table(segments, tags) + tag.d_val).split(":")
    return found


def _records(file: BinaryIO, layout: Construct, offset: int, count: int) -> Iterator[Any]:
    file.seek(offset)
    return (layout.parse_stream(file) for _ in range(min(count, _MAX_RECORDS)))


def _tags(file: BinaryIO, dynamic: Any) -> list[Any]:
    layout = _layouts().Elf_Dyn
    tags = _records(file, layout, dynamic.p_offset, dynamic.p_filesz // layout.sizeof())
    return list(itertools.takewhile(lambda tag: tag.d_tag != "DT_NULL", tags))


def _string_table(segments: list[Any], tags: list[Any]) -> int:
    address = next((tag.d_val for tag in tags if tag.d_tag == "DT_STRTAB"), -1)
    for segment in segments:
        if segment.p_type == "PT_LOAD" and 0 <= address - segment.p_vaddr < segment.p_filesz:
            return int(segment.p_offset + address - segment.p_vaddr)
    raise ValueError("no string table")


def _string(file: BinaryIO, offset: int) -> str:
    file.seek(offset)
    return file.read(_MAX_STRING_BYTES).partition(b"\0")[0].decode(errors="surrogateescape")
