"""Packages for a live session: resolved, vetted and unpacked as for an image, then packed for the guest.

Each request works in a folder of its own, with uv's cache in it, so that guests cannot fill the host's disk
a little at a time.
"""

import logging
import os
import tarfile
import tempfile
import threading
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from packaging.requirements import Requirement
from packaging.utils import canonicalize_version

from hutch._errors import InstallError
from hutch._home import home
from hutch._install import History
from hutch._text import size_text
from hutch.image import _asked, _indexes, _lock, _policy, _root, _stand_ins
from hutch.image._database import Database
from hutch.image._distributions import Metadata, installed_metadata, python_package
from hutch.image._errors import BuildError
from hutch.image._manifest import walk
from hutch.image._match import Inventory, match
from hutch.image._policy import Policy, PolicyError
from hutch.image._requirements import Line, Place, Requirements
from hutch.image._target import Target
from hutch.image._tidy import make_files_readable, tidy_site
from hutch.image._uv import Uv
from hutch.image._watch import Watch, bytes_in

_MAX_PACKAGES = 200
# uv keeps the index's pages too, and a second copy of each file.
_METADATA_BYTES = 64 << 20
_UNSCANNED = "the host has no advisory data, so these packages were not scanned for vulnerabilities"


@dataclass(frozen=True)
class Delivery:
    packages: dict[str, str]
    archive: IO[bytes]
    size: int
    notes: list[str]


class _Refusal(PolicyError):
    def __str__(self) -> str:
        lines = ["the policy refuses these packages:", *(f"  {line}" for line in self.violations)]
        return "\n".join([*lines, "Ask for others, or have the operator change the policy."])


class Additions:
    """One session's. It can hold at most `room_bytes`. Setting `stop` ends the request that is under way."""

    def __init__(self, target: Target, room_bytes: int, stop: threading.Event, history: History) -> None:
        self._target, self._room_bytes, self._stop = target, room_bytes, stop
        self._too_large = (
            f"the packages take more than the {size_text(room_bytes)} that the session can hold; "
            "have the operator raise disk and memory, or add them to an image"
        )
        self._history = history

    def fetch(self, wanted: object, kept: object) -> Delivery:
        """Both are the guest's. `kept` maps each package that it still has from earlier to its version."""
        asked = _asked.read(wanted)
        self._check_pins(asked)
        own = self._kept(kept if isinstance(kept, dict) else {})
        scratch = home() / "cache"
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch, prefix="install-") as name:
            try:
                delivery = self._fetch(asked, own, Path(name).absolute())
            except BuildError as error:
                raise InstallError(str(error)) from None
        self._history.asked |= {
            each.name: [same for same in asked if same.name == each.name] for each in asked
        }
        return delivery

    def _kept(self, versions: dict[object, object]) -> dict[str, Metadata]:
        return {
            name: each for name, each in self._history.given.items() if versions.get(name) == each.version
        }

    def _check_pins(self, asked: list[Requirement]) -> None:
        for each in asked:
            present = self._target.present.get(each.name)
            if present and not each.specifier.contains(present.version, prereleases=True):
                raise InstallError(
                    f"cannot install {each}: the sandbox has {each.name} {present.version}, and a "
                    "session cannot replace that; the operator can build an image with another version"
                )

    def _fetch(self, asked: list[Requirement], own: dict[str, Metadata], folder: Path) -> Delivery:
        rules, site = self._target.rules, folder / "site"
        policy = _policy.choose(rules.policy)
        # Before resolving too, so that the index is never asked about a name that the policy refuses.
        names = dict.fromkeys(each.name for each in asked if each.name not in self._target.present)
        if violations := [line for name in names for line in _policy.name_violations(policy, name)]:
            raise _Refusal(violations)
        watch = Watch(folder, 2 * self._room_bytes + _METADATA_BYTES, self._too_large, self._stop)
        # Not the current folder's settings: a guest may have written those, through an overlay.
        options = _indexes.merge(_indexes.inherited(folder), rules.indexes)
        uv = Uv(self._target.interpreter, options, lambda _: None, folder, watch.over)
        pinned = self._lock_new(uv, policy, asked, own, folder)
        notes = self._vet(pinned, policy)
        site.mkdir()
        if pinned["packages"]:
            uv.install(pinned, site)
        return self._deliver(pinned, site, notes)

    def _lock_new(
        self, uv: Uv, policy: Policy, asked: list[Requirement], own: dict[str, Metadata], folder: Path
    ) -> _lock.Table:
        """The session's own packages keep their versions if they can. The Sandbox's always do."""
        # What the Sandbox's packages need is there already, except for their extras.
        fixed = [
            replace(each, requires=tuple(line for line in each.requires if "extra" in line.partition(";")[2]))
            for each in self._target.present.values()
        ]
        try:
            pinned = self._resolve(uv, policy, asked, [*fixed, *own.values()], folder)
        except BuildError:
            if not own:
                raise
            earlier = own.keys() & self._history.asked.keys() - {each.name for each in asked}
            roots = [*asked, *(each for name in sorted(earlier) for each in self._history.asked[name])]
            pinned = self._resolve(uv, policy, roots, fixed, folder)
        have = {(name, canonicalize_version(each.version)) for name, each in own.items()}
        new = [
            entry
            for entry in pinned["packages"]
            if entry["name"] not in self._target.present
            and (entry["name"], canonicalize_version(entry["version"])) not in have
        ]
        return {**pinned, "packages": new}

    def _resolve(
        self, uv: Uv, policy: Policy, roots: list[Requirement], fixed: list[Metadata], folder: Path
    ) -> _lock.Table:
        wanted = Requirements(_lines(roots), _lines(_stand_ins.constraints(fixed, folder / "present")))
        path = uv.resolve(wanted, folder, _policy.release_cutoff(policy), _policy.age_exempt(policy))
        return _lock.load_wheels(path, self._target.interpreter.markers)

    def _vet(self, pinned: _lock.Table, policy: Policy) -> list[str]:
        """Checks the lock before anything is unpacked. Returns notes for the guest."""
        entries = pinned["packages"]
        if len(entries) > _MAX_PACKAGES:
            raise InstallError(f"that takes {len(entries)} packages, and one request may add {_MAX_PACKAGES}")
        if sum(min(wheel.get("size", 0) for wheel in e["wheels"]) for e in entries) > self._room_bytes:
            raise InstallError(self._too_large)
        inventory = Inventory("the lock", [python_package(e["name"], e["version"], None) for e in entries])
        with closing(Database(self._target.rules.db)) as database:
            report = _policy.apply_waivers(policy, match(inventory, database))
        if violations := [*_lock.violations(pinned, policy), *_policy.report_violations(policy, report)]:
            raise _Refusal(violations)
        return [_UNSCANNED] if report.not_checked else []

    def _deliver(self, pinned: _lock.Table, site: Path, notes: list[str]) -> Delivery:
        if bytes_in(site) > self._room_bytes:
            raise InstallError(self._too_large)
        make_files_readable(site)
        tidy_site(site, "python")  # the guest puts in its own interpreter's path
        self._history.given |= {each.name: each for each in installed_metadata(str(site), _root.HOST)}
        for entry in pinned["packages"]:
            hashes = " ".join(
                f"{kind}:{value}" for w in entry["wheels"] for kind, value in w["hashes"].items()
            )
            logging.getLogger("hutch").info(
                "a session installs %s %s (%s)", entry["name"], entry["version"], hashes
            )
        archive = _pack(site)
        return Delivery({e["name"]: e["version"] for e in pinned["packages"]}, archive, archive.tell(), notes)


def _lines(requirements: Iterable[Requirement]) -> list[Line]:
    return [Line(requirement, frozenset(), Place()) for requirement in requirements]


def _pack(site: Path) -> IO[bytes]:
    """A tar archive of the files, with no name on the host and nothing about its users."""
    file = tempfile.TemporaryFile(dir=site.parent)  # noqa: SIM115 - the caller closes it
    with tarfile.open(fileobj=file, mode="w") as archive:
        for path in sorted(filter(Path.is_file, walk(site))):
            member = tarfile.TarInfo(path.relative_to(site).as_posix())
            with path.open("rb") as content:
                status = os.fstat(content.fileno())
                member.size, member.mode = status.st_size, status.st_mode & 0o755
                archive.addfile(member, content)
    return file
