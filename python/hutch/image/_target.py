"""What a Sandbox's guests run on, as far as installing for them needs. It never asks a session's guest."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hutch._errors import InstallError
from hutch.image import _interpreter, _prepare, _root, _rules, _store
from hutch.image._distributions import Metadata, installed_metadata
from hutch.image._interpreter import Interpreter
from hutch.image._rules import Rules
from hutch.image._store import Image


@dataclass(frozen=True)
class Target:
    interpreter: Interpreter
    present: dict[str, Metadata]
    """The packages that guests have, by name. Their versions are fixed."""
    rules: Rules


def find(
    image: str | None, python: str | None, rootfs: str | None, site_packages: bool, facts: Mapping[str, str]
) -> Target:
    """The arguments are the Sandbox's options, and what its supervisor reported."""
    wasm = _interpreter.for_wasm(facts["python"]) if facts["isolation"] == "wasm" else None
    if image:
        with _store.hold(image) as held:
            if held.digest != facts["image_digest"]:
                raise InstallError("the image was replaced as the Sandbox started; open a new Sandbox")
            return Target(wasm or _interpreter_of(held, rootfs), _packages_of(held), _rules.load(held.path))
    interpreter = wasm or (
        _prepare.probe_rootfs(rootfs, python) if rootfs else _interpreter.on_host(python or sys.executable)
    )
    root = Path(rootfs) if rootfs else _root.HOST
    folders = (
        _interpreter.site_folders_in(root, interpreter.executable) if rootfs else interpreter.site_folders
    )
    return Target(interpreter, _read_folders(folders if site_packages else [], root), Rules())


def _interpreter_of(image: Image, rootfs: str | None) -> Interpreter:
    if image.base and not rootfs:
        return _prepare.probe_base(Path(str(image.rootfs)), image.python, image.base.env)
    rootfs = rootfs or image.rootfs
    return _prepare.probe_rootfs(rootfs, image.python) if rootfs else _interpreter.on_host(image.python)


def _packages_of(image: Image) -> dict[str, Metadata]:
    of_base = _read_folders(list(image.base.folders), Path(str(image.rootfs))) if image.base else {}
    return of_base | _read_folders([str(image.path / "site-packages")], _root.HOST)


def _read_folders(folders: list[str], root: Path) -> dict[str, Metadata]:
    """As on `sys.path`, an earlier folder wins."""
    return {each.name: each for folder in reversed(folders) for each in installed_metadata(folder, root)}
