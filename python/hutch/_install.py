"""The client's part of `install`: the host tool through which a session's guest asks for packages.

guest/notebook/packages.py is the other end, and hutch/image/_additions.py does the work. The guest calls

    ("prepare", requirements, {name: version} that it was given before)  -> {"packages", "bytes", "notes"}
    ("read", offset, size)                                               -> a part of a tar archive
    ("done",)                                                            -> the host deletes the archive
"""

from __future__ import annotations

import os
import re
import threading
from typing import TYPE_CHECKING, Any

from ._errors import HutchError, InstallError, OptionError
from ._home import home
from ._text import parse_size

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from packaging.requirements import Requirement

    from ._options import SnippetOptions
    from ._provider import Provider
    from ._result import Result
    from .image._additions import Additions, Delivery
    from .image._distributions import Metadata
    from .image._target import Target

# Not an identifier, so that no tool of the user's can have this name.
TOOL = "hutch.install"
_MAX_REQUESTS = 100
_MAX_CHUNK_BYTES = 1 << 20
# Where the index and the host's files are is the operator's business, and a URL may hold a token.
_PLACES = re.compile(r"\w+://[^\s`)]+|(?<![\w.])/[^\s`):]+")
# `Session.install` needs more than a snippet's limits. The guest can put its own code in that place, so none
# of the user's tools is served meanwhile.
_OWN_LIMITS: SnippetOptions = {
    "timeout": "10m",
    "cpu_time": "10m",
    "tool_calls": 1_000_000,
    "tool_size": "1m",
}


class Origin:
    """What a Sandbox was opened on. It is noted at once, since an image's name may later mean another."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        image, python, rootfs = (options.get(name) for name in ("image", "python", "rootfs"))
        if image is not None and "/" not in (image := os.fsdecode(image)):
            image = home() / "images" / image
        self._image = os.path.realpath(image) if image else None
        self._rootfs = rootfs and os.path.realpath(rootfs)
        self._python = os.path.abspath(python) if python and not rootfs and "/" in str(python) else python
        self._site_packages = options.get("site_packages") in (True, "true")
        self._lock = threading.Lock()
        self._target: Target | None = None

    def target(self, facts: Mapping[str, str]) -> Target:
        from .image._target import find

        with self._lock:
            if self._target is None:
                self._target = find(self._image, self._python, self._rootfs, self._site_packages, facts)
            return self._target


class History:
    """The packages that a session has been given, and what it asked for, by name."""

    def __init__(self) -> None:
        self.given: dict[str, Metadata] = {}
        self.asked: dict[str, list[Requirement]] = {}

    def become(self, other: History) -> History:
        self.given, self.asked = dict(other.given), dict(other.asked)
        return self


class Installer:
    """Serves one session. Every argument is the guest's."""

    def __init__(self, provider: Provider, options: Mapping[str, Any], history: History) -> None:
        self._provider, self._history = provider, history
        self._sizes = {name: options.get(name) for name in ("disk", "memory")}
        self._additions: Additions | None = None
        self._delivery: Delivery | None = None
        self._requests = 0
        self._stop = threading.Event()
        self._is_closed = False
        self._failure: HutchError | None = None
        self._added: dict[str, str] = {}

    def __call__(self, action: str, *arguments: object) -> object:
        actions: dict[str, Callable[..., object]] = {
            "prepare": self._prepare,
            "read": self._read,
            "done": self._drop_delivery,
        }
        try:
            return actions[action](*arguments)
        except Exception as error:
            self._failure = (
                error
                if isinstance(error, HutchError)
                else InstallError(f"the host could not fetch the packages: {error!r}")
            )
            raise InstallError(_PLACES.sub("...", str(self._failure))) from None

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self._is_closed = True
        self._stop.set()
        self._drop_delivery()

    def take_outcome(self) -> tuple[dict[str, str], HutchError | None]:
        """What was added, or why nothing was, since the last call."""
        outcome, self._added, self._failure = (self._added, self._failure), {}, None
        return outcome

    def _prepare(self, wanted: object, kept: object) -> dict[str, object]:
        from .image._additions import Additions

        self._drop_delivery()
        self._stop.clear()
        self._requests += 1
        if self._is_closed or self._requests > _MAX_REQUESTS:
            raise InstallError(f"a session may ask for packages {_MAX_REQUESTS} times; start a new one")
        if self._additions is None:
            origin, facts = self._provider.origin, self._provider.facts
            assert origin
            # A session's files are in its memory, and passing that limit would end it.
            room = min(parse_size(size or facts[name]) for name, size in self._sizes.items())
            self._additions = Additions(origin.target(facts), room, self._stop, self._history)
        delivery = self._delivery = self._additions.fetch(wanted, kept)
        self._added = delivery.packages
        return {"packages": delivery.packages, "bytes": delivery.size, "notes": delivery.notes}

    def _read(self, offset: object, size: object) -> bytes:
        delivery = self._delivery
        if not (
            delivery
            and type(offset) is int
            and type(size) is int
            and 0 <= offset < delivery.size
            and size > 0
        ):
            raise InstallError("there is no such part of the packages")
        delivery.archive.seek(offset)
        return delivery.archive.read(min(size, _MAX_CHUNK_BYTES))

    def _drop_delivery(self) -> None:
        delivery, self._delivery = self._delivery, None
        if delivery:
            delivery.archive.close()


def snippet(packages: Sequence[str], installer: Installer | None) -> tuple[str, SnippetOptions]:
    """What `Session.install` runs."""
    if not packages:
        raise OptionError("install: name at least one package")
    for text in packages:
        if not isinstance(text, str) or not re.fullmatch(
            r"[A-Za-z0-9][\w.\[\](), <>=!~*+-]*", text, re.ASCII
        ):
            raise OptionError(
                f"install: {text!r} is not a name with any extras and versions, such as a[b]>=1"
            )
    return "%pip install -q " + " ".join(f"'{text}'" for text in packages), _OWN_LIMITS if installer else {}


def outcome(result: Result, installer: Installer | None) -> dict[str, str]:
    """The packages that were added. Raises the host's own error if there was one, which says more."""
    added, failure = installer.take_outcome() if installer else ({}, None)
    if result.ok:
        return added
    reason = result.error and result.error.type == "InstallError" and result.error.message
    raise failure or InstallError(reason or f"cannot install the packages: {result.to_text(1000)}")
