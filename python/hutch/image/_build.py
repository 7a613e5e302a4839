"""Builds an image: resolve, vet, install, prepare in a sandbox, seal, publish."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from hutch._errors import OptionError
from hutch.image import (
    _indexes,
    _interpreter,
    _inventory,
    _lock,
    _manifest,
    _policy,
    _prepare,
    _requirements,
    _store,
    _table,
)
from hutch.image._database import Database, Paths, as_paths
from hutch.image._distributions import python_package
from hutch.image._interpreter import Interpreter
from hutch.image._match import Inventory, match
from hutch.image._policy import Policy, PolicyError
from hutch.image._report import Report
from hutch.image._requirements import Requirements
from hutch.image._store import Image
from hutch.image._text import StrPath, count, printable
from hutch.image._tidy import tidy
from hutch.image._uv import Uv

Progress = Callable[[str], None]


def build(
    name: str,
    packages: Sequence[str] = (),
    *,
    requirements: Paths | None = None,
    lock: StrPath | None = None,
    python: StrPath | None = None,
    rootfs: StrPath | None = None,
    preload: Sequence[str] = (),
    policy: Policy | StrPath | None = None,
    db: Paths | None = None,
    index_url: str | None = None,
    find_links: Paths | None = None,
    no_index: bool = False,
    progress: Progress | None = None,
) -> Image:
    """Build or replace the image `name` from `packages` and `requirements` files, or exactly from a `lock`.

    Raises `PolicyError` or `BuildError`, and then an earlier image of that name is as it was.
    """
    _store.check_name(name)
    modules = _checked_modules(preload)
    wanted = _wanted(_as_list(packages), as_paths(requirements), lock, rootfs)
    options = _index_options(wanted, index_url, find_links, no_index)
    rules, say = _policy.choose(policy), progress or (lambda _: None)
    with closing(Database(db)) as database:
        interpreter = _prepare.probe_rootfs(rootfs, python) if rootfs else _interpreter.on_host(python)
        uv = Uv(interpreter, options, say)
        pinned = (
            _lock.load_wheels(Path(lock), interpreter.markers)
            if lock
            else _resolve(uv, wanted, interpreter, rules, say)
        )
        report = _vet(pinned, interpreter, rules, database)
    with _store.draft(name) as folder:
        image = _describe(name, folder, interpreter, modules, pinned, report)
        _install(uv, image, pinned, say)
        _prepare.prepare(image, interpreter, say)
        image = _manifest.seal(image)
        _store.publish(image)
    _summarise(image, report, say)
    return image


def _as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _checked_modules(preload: Sequence[str]) -> tuple[str, ...]:
    for module in _as_list(preload):
        if not all(part.isidentifier() for part in module.split(".")):
            raise OptionError(f"preload: {module!r} is not a module's name")
    return tuple(dict.fromkeys(_as_list(preload)))


def _wanted(
    packages: list[str], files: list[Path], lock: StrPath | None, rootfs: StrPath | None
) -> Requirements:
    if lock and (packages or files):
        raise OptionError("a lock is rebuilt exactly; give it without packages or requirements files")
    if not (lock or packages or files or rootfs):
        raise OptionError("nothing to build; name packages, a requirements file (-r) or a lock (--lock)")
    if locks := [file for file in files if file.suffix == ".toml"]:
        raise OptionError(f"{locks[0]} is not a requirements file; give a pylock.toml with --lock")
    wanted = _requirements.read(files, packages)
    if wanted.problems:
        raise OptionError("\n".join(printable(str(problem)) for problem in wanted.problems))
    return wanted


def _index_options(
    wanted: Requirements, index_url: str | None, find_links: Paths | None, no_index: bool
) -> _indexes.Options:
    # Not through Path, which would turn a URL's two slashes into one.
    links = [find_links] if isinstance(find_links, str | os.PathLike) else find_links or []
    given = {
        "--index-url": [index_url] if index_url else [],
        "--find-links": [os.fspath(link) for link in links],
        "--no-index": [""] * no_index,
    }
    options: _indexes.Options = {}
    for source in (_indexes.inherited(), wanted.options, given):
        options |= {name: options.get(name, []) + values for name, values in source.items() if values}
    return options


def _resolve(
    uv: Uv, wanted: Requirements, interpreter: Interpreter, policy: Policy, say: Progress
) -> _lock.Table:
    say(f"Resolving {count(len(wanted.lines), 'requirement')} for Python {interpreter.version}")
    with tempfile.TemporaryDirectory() as folder:
        path = uv.resolve(wanted, Path(folder), _policy.release_cutoff(policy), _policy.age_exempt(policy))
        pinned = _lock.load_wheels(path, interpreter.markers)
    _lock.keep_hashed(pinned, wanted, interpreter.markers)
    # uv writes the patch release that it saw, which would bar the lock from an older one for no reason.
    pinned["requires-python"] = f">={interpreter.markers['python_version']}"
    return pinned


def _vet(pinned: _lock.Table, interpreter: Interpreter, policy: Policy, database: Database) -> Report:
    """Judges the lock, so that a refused package is never unpacked."""
    entries = pinned["packages"]
    inventory = Inventory("the lock", [python_package(e["name"], e["version"], None) for e in entries])
    _inventory.add_platform(inventory, interpreter.executable, interpreter.rootfs)
    report = _policy.apply_waivers(policy, match(inventory, database))
    violations: list[str] = []
    for entry in entries:
        violations += _policy.name_violations(policy, entry["name"])
        violations += _policy.age_violations(policy, entry["name"], entry["version"], _lock.released(entry))
    violations += _policy.report_violations(policy, report)
    if violations:
        raise PolicyError(violations)
    return report


def _describe(
    name: str,
    folder: Path,
    interpreter: Interpreter,
    preload: tuple[str, ...],
    pinned: _lock.Table,
    report: Report,
) -> Image:
    return Image(
        name=name,
        path=folder,
        digest="unsealed",
        python=interpreter.executable,
        python_version=interpreter.version,
        rootfs=interpreter.rootfs,
        preload=preload,
        packages={entry["name"]: entry["version"] for entry in pinned["packages"]},
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        scanned=bool(report.checked) and not any(gap.kind == "python" for gap in report.not_checked),
    )


def _install(uv: Uv, image: Image, pinned: _lock.Table, say: Progress) -> None:
    _lock.write(pinned, image.lock)
    (image.path / "site-packages").mkdir()
    if image.packages:
        say(f"Installing {count(len(image.packages), 'package')}")
        uv.install(image.lock, image.path / "site-packages")
    tidy(image)


def _summarise(image: Image, report: Report, say: Progress) -> None:
    if report.checked:
        for line in (*_table.gap_lines(report), *_table.data_lines(report), _table.verdict(report)):
            say(line)
    if report.findings:
        say(f"The policy lets these findings pass; `hutch image scan {image.name}` lists them.")
    if not image.scanned:
        say("This image is UNSCANNED: no advisory data for it. Run `hutch image update-db`, or give --db.")
