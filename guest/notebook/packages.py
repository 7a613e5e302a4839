"""Fetches packages from the host, which has resolved and vetted them, and makes them importable.

They arrive as a tar archive, in the replies of a host tool; python/hutch/_install.py is the other end.
"""

import errno
import os
import sys
from contextlib import suppress
from typing import Any

from .. import host, user_site
from . import requirements

# As base64, this fits the default `tool_size`.
_CHUNK_BYTES = 720 << 10


class InstallError(Exception):
    """Packages could not be installed. The session is as it was."""

    __module__ = "builtins"


def install(wanted: list[str]) -> str:
    """Returns what pip would print."""
    if wrong := [text for text in wanted if not requirements.is_plain(text)]:
        raise InstallError(
            f"cannot install {wrong[0]!r}: give a name, with any extras and versions, as in a[b]>=1"
        )
    met = {text: requirements.met_by(text) for text in wanted}
    report = "".join(f"Requirement already satisfied: {text} ({by})\n" for text, by in met.items() if by)
    if all(met.values()):
        return report
    if user_site.host_tool is None:
        raise InstallError(_operator_must([text for text in wanted if not met[text]]))
    return report + _fetch([text for text in wanted if met[text] != "the standard library"])


def _operator_must(missing: list[str]) -> str:
    present = (requirements.distribution(requirements.name_of(text)) for text in missing)
    named = [
        text + (f" (there is {each.version})" if each else "")
        for text, each in zip(missing, present, strict=True)
    ]
    return (
        f"cannot install {', '.join(named)}: "
        "this sandbox does not install packages. Its operator must add them to an image "
        "(`hutch image build NAME PACKAGE...`), or start it with install=True (`--install`), "
        "which `hutch serve` and the C library do not offer"
    )


def _ask(*arguments: object) -> Any:
    assert user_site.host_tool
    try:
        return user_site.host_tool(*arguments)
    except host.ToolError as error:
        raise InstallError(str(error)) from None


def _fetch(wanted: list[str]) -> str:
    before = requirements.versions([user_site.folder])
    offer = _ask("prepare", wanted, before)
    added: dict[str, str] = offer["packages"]
    try:
        stale = _unpack(offer["bytes"], [name for name in added if name in before]) if added else []
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise
        raise InstallError(
            f"the packages take {offer['bytes'] / 2**20:.1f} MiB, which the session's disk has "
            "no room for; delete files, or have the operator raise disk"
        ) from None
    finally:
        with suppress(InstallError):  # such as after an interrupt; the host also cleans up by itself
            _ask("done")
    notes = [
        *offer["notes"],
        *(f"{name} was imported already, and stays as it was until a new session" for name in stale),
    ]
    names = " ".join(f"{name}-{version}" for name, version in added.items())
    return (
        "".join([f"Successfully installed {names}\n", *(f"Note: {note}\n" for note in notes)])
        if added
        else ""
    )


class _Download:
    """The archive, as a file that can only be read in order."""

    def __init__(self, size: int) -> None:
        self._size, self._offset, self._chunk_bytes = size, 0, _CHUNK_BYTES
        self._unread = memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._unread and self._offset < self._size:
            self._unread = memoryview(self._next_chunk())
            self._offset += len(self._unread)
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def _next_chunk(self) -> bytes:
        while True:
            try:
                return bytes(_ask("read", self._offset, self._chunk_bytes))
            except InstallError as error:
                if "tool_size" not in str(error) or self._chunk_bytes < 1024:
                    raise
                self._chunk_bytes //= 2


def _unpack(size: int, replaced: list[str]) -> list[str]:
    """Nothing changes until all has arrived. Returns the imported modules whose files were replaced."""
    import shutil

    draft = f"{user_site.folder}.new"
    try:
        _extract(_Download(size), draft)
        stale = [module for name in replaced for module in _uninstall(name)]
        path_files = sorted(name for name in os.listdir(draft) if name.endswith(".pth"))
        _merge(draft, user_site.folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    user_site.activate(path_files)
    return stale


def _extract(download: Any, folder: str) -> None:
    import shutil
    import tarfile

    with tarfile.open(fileobj=download, mode="r|") as archive:
        for member in archive:
            path, source = f"{folder}/{member.name}", archive.extractfile(member)
            assert source
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                if member.name.startswith("bin/"):
                    first = source.readline(16)
                    file.write(b"#!%b\n" % os.fsencode(sys.executable) if first == b"#!python\n" else first)
                shutil.copyfileobj(source, file)
            os.chmod(path, member.mode)


def _merge(source: str, target: str) -> None:
    """Several packages may share a folder, such as `bin` or a namespace package."""
    os.makedirs(target, exist_ok=True)
    for entry in list(os.scandir(source)):
        if entry.is_dir() and os.path.isdir(f"{target}/{entry.name}"):
            _merge(entry.path, f"{target}/{entry.name}")
        else:
            os.replace(entry.path, f"{target}/{entry.name}")


def _uninstall(name: str) -> list[str]:
    """Returns the names of its modules that are imported."""
    from importlib import metadata

    files = [
        file for old in metadata.distributions(name=name, path=[user_site.folder]) for file in old.files or ()
    ]
    for file in files:
        with suppress(OSError):
            os.unlink(f"{user_site.folder}/{file}")
            os.removedirs(f"{user_site.folder}/{file.parent}")
    return sorted({file.parts[0].removesuffix(".py") for file in files} & sys.modules.keys())
