"""The system packages of the host or of a root file system, from dpkg's or apk's records."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from hutch.image import _root
from hutch.image._report import Package

_DPKG = "/var/lib/dpkg"
_APK_RECORDS = ("/lib/apk/db/installed", "/usr/lib/apk/db/installed")
_ECOSYSTEMS = {
    "debian": "Debian:{major}",
    "ubuntu": "Ubuntu:{major}.{minor}",
    "alpine": "Alpine:v{major}.{minor}",
    "wolfi": "Wolfi",
    "chainguard": "Chainguard",
}


@dataclass(frozen=True)
class Installed:
    """One binary package."""

    name: str
    source: str
    source_version: str
    purl_type: str
    record: str
    files: str | None
    """Its paths, each between two line ends; None if they are not on record."""


def _stanzas(text: str) -> Iterator[dict[str, str]]:
    for stanza in re.split(r"\n\s*\n", text):
        yield {key: value.strip() for key, value in re.findall(r"^([\w-]+):(.*)$", stanza, re.MULTILINE)}


def _dpkg_records(root: Path) -> list[str]:
    """Distroless images have one file for each package in place of the status file."""
    names = _root.names_in(root, f"{_DPKG}/status.d")
    return [
        f"{_DPKG}/status",
        *(f"{_DPKG}/status.d/{name}" for name in names if not name.endswith(".md5sums")),
    ]


def _dpkg_files(root: Path, name: str, architecture: str) -> str | None:
    for stem in (f"{name}:{architecture}", name):
        if (text := _root.read(root, f"{_DPKG}/info/{stem}.list")) is not None:
            return f"\n{text}\n"
    return None


def _dpkg_packages(root: Path) -> Iterator[Installed]:
    for record in _dpkg_records(root):
        for fields in _stanzas(_root.read(root, record) or ""):
            # A half-installed package has its files on disk, so only these two states mean "gone".
            if "Package" not in fields or fields.get("Status", "").endswith(
                ("not-installed", "config-files")
            ):
                continue
            name = fields["Package"]
            source, _, version = (fields.get("Source") or name).partition(" ")
            files = _dpkg_files(root, name, fields.get("Architecture", ""))
            yield Installed(
                name, source, version.strip("() ") or fields.get("Version", ""), "deb", record, files
            )


def _apk_files(stanza: str) -> Iterator[str]:
    folder = ""
    for line in stanza.split("\n"):
        if line.startswith("F:"):
            folder = f"/{line[2:]}"
        elif line.startswith("R:"):
            yield f"{folder}/{line[2:]}"


def _apk_packages(root: Path) -> Iterator[Installed]:
    for record in dict.fromkeys(_root.resolve(root, record) for record in _APK_RECORDS):
        for stanza in (_root.read(root, record) or "").split("\n\n"):
            fields = dict(re.findall(r"^([PVo]):(.*)$", stanza, re.MULTILINE))
            if "P" in fields:
                files = "\n".join(["", *_apk_files(stanza), ""])
                yield Installed(
                    fields["P"], fields.get("o") or fields["P"], fields.get("V", ""), "apk", record, files
                )


def _os_release(root: Path) -> dict[str, str]:
    text = _root.read(root, "/etc/os-release") or _root.read(root, "/usr/lib/os-release") or ""
    return {key: value.strip().strip("\"'") for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}


def _ecosystem_of(root: Path) -> str | None:
    """None for a distribution that OSV does not cover, and for Debian testing and Alpine edge."""
    release = _os_release(root)
    pattern = _ECOSYSTEMS.get(release.get("ID", ""))
    if "_alpha" in release.get("VERSION_ID", ""):
        return None
    major, minor, *_ = [*release.get("VERSION_ID", "").split("."), ""]
    return pattern.format(major=major, minor=minor) if pattern and (major or "{" not in pattern) else None


class System:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.installed = [*_dpkg_packages(root), *_apk_packages(root)]
        self.ecosystem = _ecosystem_of(root)
        self._release = _os_release(root)
        self.vendor = self._release.get("ID", "unknown")

    def owner(self, path: str) -> Installed | None:
        real = _root.resolve(self.root, path)
        # With a merged /usr, the records may still say /bin or /lib.
        unmerged = real.removeprefix("/usr")
        names = {real, unmerged} if _root.resolve(self.root, unmerged) == real else {real}
        return next(
            (p for p in self.installed if any(f"\n{name}\n" in (p.files or "") for name in names)), None
        )

    def beneath(self, folders: Iterable[str]) -> list[Installed]:
        """The packages with a file in one of `folders`, and those whose files are not on record."""
        starts = [f"\n{folder}/" for folder in folders]
        return [p for p in self.installed if p.files is None or any(start in p.files for start in starts)]

    def by_source(self, installed: Iterable[Installed], kind: str) -> list[Package]:
        groups: dict[tuple[str, str], list[Installed]] = defaultdict(list)
        for package in installed:
            groups[_advisory_name(package, self.ecosystem)].append(package)
        return [self._package(kind, *source, members) for source, members in sorted(groups.items())]

    def _package(self, kind: str, name: str, version: str, members: list[Installed]) -> Package:
        vendor, first = self.vendor, members[0]
        distro = quote("-".join(filter(None, [vendor, self._release.get("VERSION_ID")])))
        qualifiers = f"arch=source&distro={distro}" if first.purl_type == "deb" else f"distro={distro}"
        purl = f"pkg:{first.purl_type}/{quote(vendor)}/{quote(name)}@{quote(version, safe=':')}?{qualifiers}"
        file = str(self.root / first.record.lstrip("/"))
        # A distribution's advisories say nothing of what another's package manager installed.
        native = first.purl_type == ("deb" if vendor in ("debian", "ubuntu") else "apk")
        return Package(
            kind,
            name,
            version,
            self.ecosystem if native else None,
            purl,
            file,
            None,
            tuple(sorted({m.name for m in members})),
        )


def _advisory_name(package: Installed, ecosystem: str | None) -> tuple[str, str]:
    """A signed kernel has a source package of its own, under which no advisory is filed."""
    name, version = package.source, package.source_version
    if not name.startswith("linux-signed"):
        return name, version
    if (ecosystem or "").startswith("Debian"):
        # Debian writes 6.1.76-1 as 6.1.76+1 there, since a native package's version has no hyphen.
        return re.sub(r"-signed|-(amd64|arm64|i386)$", "", name), re.sub(r"\+", "-", version, count=1)
    return name.replace("-signed", ""), version
