"""What a guest has changed in its overlays: `Session.changes`. docs/overlays.md describes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, overload

from .._errors import OptionError
from . import listing, patch

if TYPE_CHECKING:
    from .._overlays import Baseline


@dataclass(frozen=True)
class Change:
    """A file or link that the guest has added, changed or removed."""

    path: str
    """Relative to the overlay's folder."""
    kind: Literal["added", "changed", "removed"]
    overlay: str
    """The overlay's path in the guest."""


class Changes(Sequence[Change]):
    """A copy of the changes, sorted by path. What the guest does later is not in it."""

    def __init__(self, parts: Mapping[str, bytes], baseline: Baseline | None, include_git: bool) -> None:
        self._entries = [each for each in listing.read(parts) if include_git or not each.is_in_git]
        self._baseline = baseline
        self._include_git = include_git
        self._changes = [
            Change(each.path, each.kind, each.overlay) for each in self._entries if not each.is_folder
        ]

    def __len__(self) -> int:
        return len(self._changes)

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self._changes[index]

    def __repr__(self) -> str:
        shown = [f"{each.kind} {each.path!r}" for each in self._changes[:10]]
        more = [f"{len(self) - 10} more"] if len(self) > 10 else []
        return f"<Changes: {', '.join(shown + more) or 'none'}>"

    def diff(self) -> str:
        """A unified diff, which `git apply` accepts in the host's folder. It never includes `.git`."""
        entries = [each for each in self._entries if not each.is_folder and not each.is_in_git]
        overlays = sorted({each.overlay for each in entries})
        if len(overlays) > 1:
            raise OptionError(
                f"one diff cannot cover {' and '.join(overlays)}; use changes(overlay={overlays[0]!r})"
            )
        return patch.write(entries)

    def apply(self) -> None:
        """Write the changes to the host. If that raises `ConflictError`, nothing has been written."""
        if self._baseline is None:
            raise OptionError(
                "changes cannot be applied over HTTP, because the folder is the server's operator's; "
                "use diff(), and apply that to a copy of your own"
            )
        from .write import apply

        apply(self._entries, self._baseline, self._include_git)
