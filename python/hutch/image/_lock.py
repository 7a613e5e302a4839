"""pylock.toml (PEP 751): reading one, and narrowing it to hashed wheels for one interpreter."""

from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from hutch._errors import OptionError
from hutch.image import _policy
from hutch.image._errors import BuildError
from hutch.image._requirements import Requirements, file_name
from hutch.image._text import read_toml, without_credentials

Table = dict[str, Any]
HEADER = {"lock-version": "1.0", "created-by": "hutch"}
_STRONG_HASHES = ("sha256", "sha384", "sha512")


def read(path: Path) -> Table:
    lock = read_toml(path)
    version = lock.get("lock-version")
    if version is None:
        raise OptionError(f"{path} is not a pylock.toml: it has no lock-version")
    if str(version).partition(".")[0] != "1":
        raise OptionError(f"{path} has lock-version {version}, and this hutch reads 1.x; upgrade hutch")
    packages = lock.setdefault("packages", [])
    if not isinstance(packages, list) or not all(
        isinstance(p, dict) and isinstance(p.get("name"), str) for p in packages
    ):
        raise OptionError(f"{path}: every entry of [[packages]] needs a name")
    return lock


def write(lock: Table, path: Path) -> None:
    import tomli_w

    path.write_text(tomli_w.dumps(lock), "utf-8")


def wheel_name(wheel: Table) -> str:
    return file_name(wheel["url"]) if "url" in wheel else Path(wheel.get("path", "")).name


def _wheels(entry: Table) -> list[Table]:
    """A wheel that was named by its URL is recorded as an archive."""
    files = [*entry.get("wheels", []), *([entry["archive"]] if "archive" in entry else [])]
    return [file for file in files if wheel_name(file).endswith(".whl")]


def version_of(entry: Table) -> str | None:
    if "version" in entry:
        return str(entry["version"])
    return next((str(parse_wheel_filename(wheel_name(wheel))[1]) for wheel in _wheels(entry)), None)


def load_wheels(path: Path, markers: dict[str, str]) -> Table:
    """The part of a lock that applies, with nothing left in it that an installer would have to build."""
    lock = read(path)
    environment: dict[str, Any] = {
        **markers,
        "extras": frozenset(),
        "dependency_groups": frozenset(lock.get("default-groups", [])),
    }
    try:
        entries = [
            e
            for e in lock["packages"]
            if "marker" not in e or Marker(e["marker"]).evaluate(environment, "lock_file")
        ]
        packages = [_narrow(entry, path.absolute().parent) for entry in entries]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise OptionError(f"{path}: {error}") from None
    kept = {key: lock[key] for key in ("requires-python",) if key in lock}
    return {**HEADER, **kept, "packages": packages}


def _narrow(entry: Table, folder: Path) -> Table:
    name, version = canonicalize_name(entry["name"]), version_of(entry)
    wheels = [_pin(wheel, folder) for wheel in _wheels(entry)]
    if not wheels:
        raise ValueError(f"{name} has no wheel, and an image takes wheels only")
    for wheel in wheels:
        # The policy checks the entry's name and version, so the file must be that very package.
        found_name, found_version, *_ = parse_wheel_filename(wheel_name(wheel))
        if found_name != name or found_version.public != Version(version or "").public:
            raise ValueError(f"{wheel_name(wheel)} is not {name} {version}")
    return {"name": name, "version": version, "wheels": wheels}


def _pin(wheel: Table, folder: Path) -> Table:
    hashes = {kind: value for kind, value in wheel.get("hashes", {}).items() if kind in _STRONG_HASHES}
    if not hashes:
        raise ValueError(f"{wheel_name(wheel)} has no SHA-256 or stronger hash")
    # Anyone may read an image, so a password stays in the user's index settings.
    url = without_credentials(wheel["url"]) if "url" in wheel else (folder / wheel["path"]).resolve().as_uri()
    return {
        "url": url,
        **{key: wheel[key] for key in ("upload-time", "size") if key in wheel},
        "hashes": hashes,
    }


def check_python(lock: Table, version: str) -> None:
    wanted = str(lock.get("requires-python", ""))
    try:
        suits = Version(version.rstrip("+")).base_version in SpecifierSet(wanted)
    except ValueError as error:
        raise BuildError(f"cannot install from the lock: {error}") from None
    if not suits:
        raise BuildError(f"cannot install from the lock: it needs Python {wanted}, and this is {version}")


def keep_hashed(lock: Table, wanted: Requirements, markers: dict[str, str]) -> None:
    """Drop the wheels that the `--hash` options of the requirements do not list."""
    lines = [line for line in wanted.lines + wanted.constraints if line.hashes]
    lines = [
        line for line in lines if not line.requirement.marker or line.requirement.marker.evaluate(markers)
    ]
    for entry in lock["packages"]:
        own = [line for line in lines if line.name == entry["name"]]
        if not own and "--require-hashes" in wanted.options:
            raise OptionError(f"--require-hashes is set, and no line gives a hash for {entry['name']}")
        for line in own:
            good = [w for w in entry["wheels"] if line.hashes & {f"{k}:{v}" for k, v in w["hashes"].items()}]
            if not good:
                names = ", ".join(map(wheel_name, entry["wheels"]))
                raise OptionError(f"{line.place}: hash mismatch: no --hash there is that of {names}")
            entry["wheels"] = good


def released(entry: Table) -> datetime | None:
    """When the newest of a package's files was uploaded: a wheel may be added to an old release."""
    times = [wheel.get("upload-time") for wheel in entry["wheels"] if not wheel["url"].startswith("file:")]
    if not all(isinstance(time, datetime) for time in times):
        return None
    local = datetime.fromtimestamp(
        0, timezone.utc
    )  # The user's own files are exempt from the minimum release age.
    return max((time.replace(tzinfo=time.tzinfo or timezone.utc) for time in times), default=local)


def violations(lock: Table, policy: _policy.Policy) -> Iterator[str]:
    """Of the rules on names and ages, which need no advisory data."""
    for entry in lock["packages"]:
        yield from _policy.name_violations(policy, entry["name"])
        yield from _policy.age_violations(policy, entry["name"], entry["version"], released(entry))
