"""A folder of the host, in which no link is ever followed."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator

from .listing import parents

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def give_to_owner_of(like: os.stat_result, name: str, dir_fd: int) -> None:
    """So that what root applies to a user's folder stays that user's. Others can set only the group."""
    with contextlib.suppress(OSError):
        user = like.st_uid if os.geteuid() == 0 else -1
        os.chown(name, user, like.st_gid, dir_fd=dir_fd, follow_symlinks=False)


def _make_folder(name: str, dir_fd: int) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, dir_fd=dir_fd)
        if os.geteuid() == 0:
            give_to_owner_of(os.fstat(dir_fd), name, dir_fd)


class Folder:
    """Its methods take relative paths, where "" is the folder itself."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd = os.open(path, _FOLDER)

    def close(self) -> None:
        os.close(self._fd)

    @contextlib.contextmanager
    def open(self, path: str, make: bool = False) -> Iterator[int]:
        fd = os.dup(self._fd)
        try:
            for name in filter(None, path.split("/")):
                if make:
                    _make_folder(name, fd)
                fd, above = os.open(name, _FOLDER, dir_fd=fd), fd
                os.close(above)
            yield fd
        finally:
            os.close(fd)

    @contextlib.contextmanager
    def locate(self, path: str, make: bool = False) -> Iterator[tuple[int, str]]:
        """The folder that holds `path`, and its name there."""
        parent, _, name = path.rpartition("/")
        with self.open(parent, make) as dir_fd:
            yield dir_fd, name or "."

    def status(self, path: str) -> os.stat_result | None:
        """None if it is absent, or beneath a file or a link."""
        try:
            with self.locate(path) as (dir_fd, name):
                return os.lstat(name, dir_fd=dir_fd)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def nearest_folder(self, path: str) -> str:
        """The closest one above `path` that exists."""
        for parent in parents(path):
            if (status := self.status(parent)) and stat.S_ISDIR(status.st_mode):
                return parent
        return ""

    def holds(self, path: str, status: os.stat_result, content: bytes) -> bool:
        """Whether the file or link that `status` describes has these bytes."""
        with self.locate(path) as (dir_fd, name):
            if stat.S_ISLNK(status.st_mode):
                return os.readlink(os.fsencode(name), dir_fd=dir_fd) == content
            if not stat.S_ISREG(status.st_mode) or status.st_size != len(content):
                return False
            with open(
                os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd), "rb"
            ) as file:
                return file.read(len(content) + 1) == content
