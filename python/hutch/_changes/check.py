"""Decide what applying would do to one host folder, and find the conflicts. Nothing here writes."""

from __future__ import annotations

import contextlib
import os
import stat
from dataclasses import dataclass

from .._errors import OptionError
from .._overlays import Baseline, fingerprint
from .folder import Folder
from .listing import Entry, Version, parents


@dataclass
class Step:
    entry: Entry
    found: os.stat_result | None  # on the host, when it was checked
    nearest: str  # the closest folder above it that the host has
    staged: str | None = None  # the name of its new content, in that folder


def mode_for(new: Version, found: os.stat_result | None) -> int:
    """A guest cannot let others write to a file, nor let anyone new read one that the host has."""
    if not (found and stat.S_ISREG(found.st_mode)):
        return new.mode & 0o755
    executable_by_readers = (found.st_mode & 0o444) >> 2
    return new.mode & (0o700 | found.st_mode & 0o077 | executable_by_readers)


def _linked_git_folder(top: str) -> str | None:
    """Where `.git` leads, relative to `top`, if it is a link or a `gitdir:` file."""
    path = os.path.join(top, ".git")
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            path = os.path.join(top, os.fsdecode(file.readline(4096).removeprefix(b"gitdir:").strip()))
    return os.path.relpath(os.path.realpath(path), top) if "\0" not in path else None


class Plan:
    def __init__(self, folder: Folder, entries: list[Entry], baseline: Baseline) -> None:
        self.folder, self.steps = folder, list[Step]()
        self.conflicts: dict[str, str] = {}
        self._baseline, self._entries = baseline, entries
        self._removed = {each.path for each in entries if not each.new}
        self._written = {each.path for each in entries if each.new}
        self._needed_folders = {parent for path in self._written for parent in parents(path)}

    def refuse_linked_git(self) -> None:
        git = (_linked_git_folder(self.folder.path) or "").casefold()
        for entry in self._entries:
            if git in map(str.casefold, (entry.path, *parents(entry.path))):
                raise OptionError(
                    f"{entry.path!r} is in the folder that .git leads to, so nothing was written; "
                    "to allow that, use changes(include_git=True)"
                )

    def check(self) -> None:
        for entry in self._entries:
            step = Step(entry, self.folder.status(entry.path), self.folder.nearest_folder(entry.path))
            if self._is_done(step):
                continue
            if reason := self._conflict(step) or self._obstacle(step):
                self.conflicts[entry.path] = reason
            self.steps.append(step)

    def check_again(self) -> None:
        """Quickly, just before the first file is replaced. Staging has changed the folders' own times."""
        for step in self.steps:
            found = self.folder.status(step.entry.path)
            are_folders = all(each and stat.S_ISDIR(each.st_mode) for each in (found, step.found))
            if not are_folders and fingerprint(found) != fingerprint(step.found):
                self.conflicts[step.entry.path] = "the host has changed it"

    def _is_done(self, step: Step) -> bool:
        entry, found = step.entry, step.found
        if not found:
            return not entry.new
        if not entry.new:  # an earlier apply may have put the other kind of thing in its place
            replacements = self._written if entry.is_folder else self._needed_folders
            return entry.path in replacements and stat.S_ISDIR(found.st_mode) != entry.is_folder
        if stat.S_IFMT(found.st_mode) != stat.S_IFMT(entry.new.mode):
            return False
        has_mode = stat.S_ISLNK(found.st_mode) or stat.S_IMODE(found.st_mode) == mode_for(entry.new, found)
        return has_mode and self._holds(step, entry.new_content())

    def _holds(self, step: Step, content: bytes) -> bool:
        try:
            return step.found is not None and self.folder.holds(step.entry.path, step.found, content)
        except PermissionError:
            return False

    def _conflict(self, step: Step) -> str | None:
        entry, found = step.entry, step.found
        if found and stat.S_ISDIR(found.st_mode):
            return self._folder_conflict(step)
        if self._baseline.is_own_work(entry.overlay, entry.path, found):
            return None
        if not found:
            return "the host has removed it" if entry.old or self._was_removed_earlier(step) else None
        if not entry.old:
            return "the host has added it"
        is_same = (
            self._baseline.is_older(found)
            and stat.S_IFMT(found.st_mode) == stat.S_IFMT(entry.old.mode)
            and (entry.old.content is None or self._holds(step, entry.old.content))
        )
        return None if is_same else "the host has changed it"

    def _folder_conflict(self, step: Step) -> str | None:
        """A removed folder stays if something is left in it, which matters only if a file replaces it."""
        path = step.entry.path
        if not step.entry.is_folder:
            return None if step.entry.new and path in self._removed else "the host has a folder there"
        if self._written.isdisjoint((path, *parents(path))):
            return None
        with self.folder.open(path) as fd:
            left = [name for name in os.listdir(fd) if f"{path}/{name}" not in self._removed]
        return f"the folder would still hold {left[0]!r}" if left else None

    def _was_removed_earlier(self, step: Step) -> bool:
        """A copy of a file that the host lacks was either renamed by the guest, or removed by the host."""
        folder = self.folder.status(step.nearest) if step.entry.is_copy and not self._removed else None
        return folder is not None and not (
            self._baseline.is_older(folder)
            or self._baseline.is_own_work(step.entry.overlay, step.nearest, folder)
        )

    def _obstacle(self, step: Step) -> str | None:
        for parent in parents(step.entry.path) if step.entry.new else ():
            if parent == step.nearest:
                break
            if parent not in self._removed and self.folder.status(parent):
                return f"{parent!r} is a link or a file on the host"
        with self.folder.open(step.nearest) as fd:
            may_write = os.access(".", os.W_OK | os.X_OK, dir_fd=fd, effective_ids=True)
        return None if may_write else "its folder is not writable"
