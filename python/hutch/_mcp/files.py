"""The tools for the guest's files. Each public method is a tool, and the model reads its docstring."""

import posixpath
from typing import Literal

from mcp import types

from .._async import AsyncSession
from .._errors import OptionError
from .._text import shorten, size_text
from .._workspace import FileInfo
from .content import MAX_FILE_BYTES, as_text, file_content, from_base64
from .keeper import Keeper
from .sdk import ToolError

_NOTE_CHARS = 60  # kept free in read_file, for its last line


class FileTools:
    def __init__(self, keeper: Keeper, max_chars: int, workdir: str) -> None:
        self._keeper, self._max_chars, self._workdir = keeper, max_chars, workdir

    async def put_file(self, path: str, content: str, encoding: Literal["text", "base64"] = "text") -> str:
        """Create or replace a file, and the folders above it. Relative paths are in the working folder."""
        data = content.encode(errors="replace") if encoding == "text" else from_base64(content)
        if data is None:
            raise ToolError("the content is not valid base64")
        async with self._keeper.using() as session:
            await session.write_file(path, data)
        return f"wrote {path} ({size_text(len(data))})"

    async def get_file(self, path: str) -> types.CallToolResult:
        """Fetch a whole file of up to 4 MiB from the sandbox: text, an image or bytes."""
        async with self._keeper.using() as session:
            data = await _whole(session, path)
        return types.CallToolResult(content=[file_content(posixpath.join(self._workdir, path), data)])

    async def read_file(self, path: str, first_line: int = 1, lines: int | None = None) -> str:
        """Show a text file with line numbers, from `first_line` on: `lines` lines, or as many as fit."""
        if first_line < 1 or (lines is not None and lines < 1):
            raise ToolError("first_line and lines must be at least 1")
        async with self._keeper.using() as session:
            every_line = _text(path, await _whole(session, path)).removesuffix("\n").split("\n")
        if first_line > len(every_line):
            raise ToolError(f"{path} ends at line {len(every_line)}")
        shown = _numbered(every_line[first_line - 1 :][:lines], first_line, self._max_chars - _NOTE_CHARS)
        following = first_line + len(shown)
        note = [f"[line {following} of {len(every_line)} is next]"] if following <= len(every_line) else []
        return "\n".join(shown + note)

    async def edit_file(self, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace the exact text `old` with `new` in a file. It must occur once, unless `replace_all`."""
        if not old:
            raise ToolError("old is empty; to write a whole file, use put_file")
        async with self._keeper.using() as session:
            text = _text(path, await _whole(session, path))
            if old not in text and "\r\n" in text:  # a model rarely repeats these line ends
                old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
            count = _count_matches(path, text, old, replace_all)
            if len(text) + count * (len(new) - len(old)) > 4 * MAX_FILE_BYTES:
                raise ToolError(f"that would make {path} larger than 16 MiB; edit it with run_python")
            await session.write_file(path, text.replace(old, new).encode(errors="replace"))
        return f"replaced {count} {'place' if count == 1 else 'places'} in {path}"

    async def list_files(self, path: str = ".") -> str:
        """List the files beneath a folder, at any depth. By default that is the working folder."""
        async with self._keeper.using() as session:
            return shorten("\n".join(await session.list_files(path)), self._max_chars) or "(no files)"

    async def list_dir(self, path: str = ".") -> str:
        """List what is directly in a folder: files with their sizes, folders and links."""
        async with self._keeper.using() as session:
            return (
                shorten("\n".join(map(_describe, await session.list_dir(path))), self._max_chars) or "(empty)"
            )


async def _whole(session: AsyncSession, path: str) -> bytes:
    try:
        data = await session.read_file(path, size=MAX_FILE_BYTES + 1)
    except OptionError as error:
        if isinstance(error, OSError):
            raise
        data = await session.read_file(path)  # this needs no process, for which there may be no room
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"{path} is over 4 MiB; split, shrink or search it with code")
    return data


def _text(path: str, data: bytes) -> str:
    if (text := as_text(data)) is None:
        raise ToolError(f"{path} is not UTF-8 text; get_file returns its bytes")
    return text


def _numbered(lines: list[str], first: int, max_chars: int) -> list[str]:
    """As many as fit, and at least one."""
    shown: list[str] = []
    for number, line in enumerate(lines, first):
        text = f"{number}\t{line}".removesuffix("\r")
        if shown and len(text) >= max_chars:
            break
        shown.append(shorten(text, max_chars))
        max_chars -= len(text) + 1
    return shown


def _count_matches(path: str, text: str, old: str, may_be_many: bool) -> int:
    count = text.count(old)
    if count == 0:
        raise ToolError(f"{path} does not have that text; it must match exactly, spaces included")
    if count > 1 and not may_be_many:
        raise ToolError(f"{path} has that text {count} times; give more of it, or set replace_all")
    return count


def _describe(entry: FileInfo) -> str:
    endings = {"folder": "/", "link": f" -> {entry.target}", "file": f" ({size_text(max(entry.size, 0))})"}
    return (entry.name + endings.get(entry.kind, "")).replace("\n", "\\n")
