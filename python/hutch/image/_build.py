"""Builds an image: resolve, vet, install, prepare in a sandbox, seal, publish."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from hutch._errors import OptionError
from hutch.image import (
    _base,
    _bytecode,
    _indexes,
    _interpreter,
    _inventory,
    _lock,
    _manifest,
    _policy,
    _prepare,
    _requirements,
    _root,
    _rules,
    _store,
    _table,
)
from hutch.image._base import Unpacked
from hutch.image._database import Database, Paths, as_paths
from hutch.image._distributions import installed_names, python_package
from hutch.image._interpreter import Interpreter
from hutch.image._match import Inventory, match
from hutch.image._policy import Policy, PolicyError
from hutch.image._report import Report
from hutch.image._requirements import Requirements
from hutch.image._store import Base, Image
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
    from_: str | None = None,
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

    `from_` names a container image to build on, such as `python:3.12-slim` or `oci:DIR`.
    Raises `PolicyError` or `BuildError`, and then an earlier image of that name is as it was.
    """
    _store.check_name(name)
    modules = _checked_modules(preload)
    wanted = _wanted(_as_list(packages), as_paths(requirements), lock, bool(rootfs) or from_ is not None)
    source = _base.choose(from_, lock, rootfs)
    options = _index_options(wanted, index_url, find_links, no_index)
    rules, say = _policy.choose(policy), progress or (lambda _: None)
    with closing(Database(db)) as database, _store.draft(name) as folder:
        root = folder.resolve() / _store.BASE_FOLDER
        unpacked = _base.unpack(source, root, python, rules.max_base_mb, say) if source else None
        base = unpacked.base if unpacked else None
        interpreter = unpacked.interpreter if unpacked else _find_interpreter(rootfs, python)
        uv = Uv(interpreter, _indexes.merge(_indexes.inherited(), options), say)
        pinned = (
            _lock.load_wheels(Path(lock), interpreter.markers)
            if lock
            else _resolve(uv, wanted, interpreter, rules, say)
        )
        report = _vet(pinned, interpreter, base, rules, database)
        image = _describe(name, folder, interpreter, base, modules, pinned, report)
        _install(uv, image, pinned, unpacked, say)
        _compile(image, interpreter, unpacked, say)
        _prepare.prepare(image, say)
        image = _manifest.seal(image)
        _rules.record(
            folder, _rules.Rules(None if policy is None else rules, list(map(str, as_paths(db))), options)
        )
        _store.publish(image)
    _summarise(image, report, say)
    return image


def _find_interpreter(rootfs: StrPath | None, python: StrPath | None) -> Interpreter:
    return _prepare.probe_rootfs(rootfs, python) if rootfs else _interpreter.on_host(python)


def _as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _checked_modules(preload: Sequence[str]) -> tuple[str, ...]:
    for module in _as_list(preload):
        if not all(part.isidentifier() for part in module.split(".")):
            raise OptionError(f"preload: {module!r} is not a module's name")
    return tuple(dict.fromkeys(_as_list(preload)))


def _wanted(packages: list[str], files: list[Path], lock: StrPath | None, has_root: bool) -> Requirements:
    if lock and (packages or files):
        raise OptionError("a lock is rebuilt exactly; give it without packages or requirements files")
    if not (lock or packages or files or has_root):
        raise OptionError(
            "nothing to build; name packages, a requirements file (-r), a lock (--lock) or a base (--from)"
        )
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
    return _indexes.merge(wanted.options, given)


def _resolve(
    uv: Uv, wanted: Requirements, interpreter: Interpreter, policy: Policy, say: Progress
) -> _lock.Table:
    # uv writes the patch release that it saw, which would needlessly make an older one refuse the lock.
    oldest = f">={interpreter.markers['python_version']}"
    if not wanted.lines:
        return {**_lock.HEADER, "requires-python": oldest, "packages": []}
    say(f"Resolving {count(len(wanted.lines), 'requirement')} for Python {interpreter.version}")
    with tempfile.TemporaryDirectory() as folder:
        path = uv.resolve(wanted, Path(folder), _policy.release_cutoff(policy), _policy.age_exempt(policy))
        pinned = _lock.load_wheels(path, interpreter.markers)
    _lock.keep_hashed(pinned, wanted, interpreter.markers)
    return {**pinned, "requires-python": oldest}


def _vet(
    pinned: _lock.Table, interpreter: Interpreter, base: Base | None, policy: Policy, database: Database
) -> Report:
    """Checks the lock against the policy, so that a refused package is never unpacked."""
    entries = pinned["packages"]
    inventory = Inventory("the lock", [python_package(e["name"], e["version"], None) for e in entries])
    violations: list[str] = []
    if base:
        root = Path(str(interpreter.rootfs))
        _inventory.add_base(inventory, base, root)
        for name in (name for folder in base.folders for name in installed_names(folder, root)):
            violations += (f"{line} (it is in the base)" for line in _policy.name_violations(policy, name))
    _inventory.add_platform(inventory, interpreter.executable, interpreter.rootfs)
    report = _policy.apply_waivers(policy, match(inventory, database))
    violations += _lock.violations(pinned, policy)
    violations += _policy.report_violations(policy, report)
    if violations:
        raise PolicyError(violations)
    return report


def _describe(
    name: str,
    folder: Path,
    interpreter: Interpreter,
    base: Base | None,
    preload: tuple[str, ...],
    pinned: _lock.Table,
    report: Report,
) -> Image:
    own_kinds = ("python", "system", "interpreter") if base else ("python",)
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
        scanned=bool(report.checked) and not any(gap.kind in own_kinds for gap in report.not_checked),
        base=base,
    )


def _install(uv: Uv, image: Image, pinned: _lock.Table, unpacked: Unpacked | None, say: Progress) -> None:
    _lock.write({**pinned, "tool": unpacked.pin.to_table()} if unpacked else pinned, image.lock)
    site = image.path / "site-packages"
    site.mkdir()
    if unpacked:
        _base.add_site_folders(site, unpacked.site_folders)
    if image.packages:
        say(f"Installing {count(len(image.packages), 'package')}")
        _lock.check_python(pinned, image.python_version)
        uv.install(pinned, site)
    tidy(image)


def _compile(image: Image, interpreter: Interpreter, unpacked: Unpacked | None, say: Progress) -> None:
    """Container images usually come without bytecode, and a guest cannot save any."""
    env = unpacked.base.env if unpacked else {}
    if unpacked:
        root = Path(str(image.rootfs))
        folders = {_root.locate(root, folder): folder for folder in unpacked.code_folders}
        _bytecode.compile_folders(folders, interpreter, env, image.path, unpacked.allowance, say)
    site = {
        image.path
        / "site-packages": f"/hutch/lib/python{interpreter.markers['python_version']}/site-packages"
    }
    _bytecode.compile_folders(site, interpreter, env, image.path, None, say)


def _summarise(image: Image, report: Report, say: Progress) -> None:
    if report.checked:
        for line in (*_table.gap_lines(report), *_table.data_lines(report), _table.verdict(report)):
            say(line)
    if report.findings:
        say(f"The policy lets these findings pass; `hutch image scan {image.name}` lists them.")
    if not image.scanned:
        say("This image is UNSCANNED: it lacks advisory data. Run `hutch image update-db`, or give --db.")
