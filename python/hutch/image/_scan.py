"""`scan` and `sbom`: one inventory, matched against advisories or written out."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from hutch._errors import OptionError
from hutch.image import _inventory, _policy, _store
from hutch.image._database import Database, Paths, as_paths
from hutch.image._distributions import add_folder
from hutch.image._match import Inventory, match
from hutch.image._policy import Policy
from hutch.image._report import Report
from hutch.image._sbom import cyclonedx
from hutch.image._store import Image
from hutch.image._text import StrPath


def scan(
    name: StrPath | None = None,
    *,
    requirements: Paths | None = None,
    python: StrPath | None = None,
    site_packages: bool = False,
    rootfs: StrPath | None = None,
    isolation: str | None = None,
    db: Paths | None = None,
    policy: Policy | StrPath | None = None,
) -> Report:
    """Match what a Sandbox with these options would show its guests against OSV data, offline.

    `requirements` alone scans just those files. Look at the report's `not_checked` as well as its `findings`.
    """
    rules = _policy.choose(policy)
    with (
        _gather(name, requirements, python, site_packages, rootfs, isolation) as (inventory, _),
        closing(Database(db)) as database,
    ):
        return _policy.apply_waivers(rules, match(inventory, database))


def sbom(
    name: StrPath | None = None,
    *,
    requirements: Paths | None = None,
    python: StrPath | None = None,
    site_packages: bool = False,
    rootfs: StrPath | None = None,
    isolation: str | None = None,
) -> dict[str, Any]:
    """What `scan` would look at, as a CycloneDX document for `json.dump`."""
    with _gather(name, requirements, python, site_packages, rootfs, isolation) as (inventory, image):
        return cyclonedx(inventory, image)


@contextmanager
def _gather(
    name: StrPath | None,
    requirements: Paths | None,
    python: StrPath | None,
    site_packages: bool,
    rootfs: StrPath | None,
    isolation: str | None,
) -> Iterator[tuple[Inventory, Image | None]]:
    if name is not None and (python or rootfs or site_packages):
        raise OptionError("an image has its own python, rootfs and site_packages; leave those options out")
    files = as_paths(requirements)
    with nullcontext() if name is None else _store.hold(name) as image:
        inventory = Inventory(", ".join(map(str, files)))
        _inventory.add_requirements(inventory, files)
        if image:
            add_folder(inventory, str(image.path / "site-packages"))
            if image.base:
                _inventory.add_base(inventory, image.base, image.path / _store.BASE_FOLDER)
            python, rootfs = image.python, image.rootfs
        if python or site_packages or rootfs or isolation or not files:
            _inventory.add_platform(inventory, python, rootfs, site_packages, isolation or "container")
            where = f"image {image.name} ({image.digest})" if image else str(rootfs or "this host")
            inventory.target = ", ".join(filter(None, [where, inventory.target]))
        yield inventory, image
