"""Lists what a guest can see, and what it runs on."""

import importlib
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

from hutch._errors import HutchError, OptionError
from hutch._tiers import Component
from hutch.image import _base, _interpreter, _lock, _requirements, _root
from hutch.image._distributions import add_folder, python_package
from hutch.image._match import UPSTREAM, Inventory
from hutch.image._osv import normal_name
from hutch.image._report import Gap, Package
from hutch.image._store import Base
from hutch.image._system import Installed, System
from hutch.image._text import StrPath, without_credentials

ISOLATIONS = ("container", "landlock", "gvisor", "microvm", "wasm")
# The host's folders that a guest is shown, or a few more: listing too much is the safe mistake.
_VISIBLE = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_PURL_ECOSYSTEMS = {"pypi": "PyPI", "npm": "npm", "golang": "Go", "cargo": "crates.io"}


def add_requirements(inventory: Inventory, files: list[Path]) -> None:
    """Every line counts, whatever its marker: the file may be meant for another machine."""
    for lock in (file for file in files if file.suffix == ".toml"):
        add_lock(inventory, lock)
    found = _requirements.read(file for file in files if file.suffix != ".toml")
    inventory.gaps += [Gap("python", p.text, p.reason, p.place.file, p.place.line) for p in found.problems]
    for line in found.lines:
        pins = [c.pinned for c in found.constraints if c.name == line.name and c.pinned]
        for version in [line.pinned] if line.pinned else pins:
            inventory.packages.append(python_package(line.name, version, line.place.file, line.place.line))
        if not line.pinned and not pins:
            subject, reason = without_credentials(str(line.requirement)), "not pinned to one version with =="
            inventory.gaps.append(Gap("python", subject, reason, line.place.file, line.place.line))
    if files and not inventory.packages and not inventory.gaps:
        # An empty file is more often a failed export than a project without dependencies.
        inventory.gaps.append(Gap("python", ", ".join(map(str, files)), "it lists no packages"))


def add_lock(inventory: Inventory, file: Path) -> None:
    if pin := _base.pin_in(file):
        reason = "a lock does not list its base's packages; build the image and scan that"
        inventory.gaps.append(Gap("system", pin.reference, reason, str(file)))
    for entry in _lock.read(file)["packages"]:
        if version := _lock.version_of(entry):
            inventory.packages.append(python_package(entry["name"], version, str(file)))
        else:
            inventory.gaps.append(Gap("python", entry["name"], "the lock gives no version", str(file)))


def add_base(inventory: Inventory, base: Base, root: Path) -> None:
    """The Python packages that a container image came with.

    Those of its distribution are left to that distribution's advisories, which know of backported fixes.
    """
    found, system = Inventory(inventory.target), System(root)
    for folder in base.folders:
        add_folder(found, folder, root)
    inventory.gaps += found.gaps
    for package in found.packages:
        if not (system.ecosystem and system.owner(f"/{Path(str(package.file)).relative_to(root)}")):
            inventory.packages.append(package)


def add_platform(
    inventory: Inventory,
    python: StrPath | None,
    rootfs: StrPath | None,
    site_packages: bool = False,
    isolation: str = "container",
) -> None:
    """Everything but an image's own packages."""
    if isolation not in ISOLATIONS:
        raise OptionError(f"isolation: {isolation!r} is not one of {', '.join(ISOLATIONS)}")
    host = System(_root.HOST)
    # A WebAssembly guest sees none of the host's files, and brings its own interpreter.
    if isolation != "wasm":
        if rootfs:
            _add_rootfs(inventory, _interpreter.checked_rootfs(rootfs), python, site_packages)
        else:
            _add_host(inventory, host, python, site_packages)
    add_kernel(inventory, host, os.uname().release)
    if isolation not in ("container", "landlock"):
        _add_tier(inventory, host, isolation)


def _add_host(inventory: Inventory, host: System, python: StrPath | None, site_packages: bool) -> None:
    interpreter = _interpreter.on_host(python)
    for folder in dict.fromkeys(map(os.path.realpath, interpreter.site_folders if site_packages else [])):
        add_folder(inventory, folder)
    owner = host.owner(interpreter.executable)
    _add_system(inventory, host, host.beneath(_VISIBLE), owner)
    if owner is None:
        name = interpreter.markers["implementation_name"]
        inventory.packages.append(_upstream("interpreter", name, interpreter.version, interpreter.executable))


def _add_rootfs(inventory: Inventory, root: Path, python: StrPath | None, site_packages: bool) -> None:
    system = System(root)
    executable = _interpreter.find_in(root, python)
    owner = system.owner(executable) if executable else None
    _add_system(inventory, system, system.installed, owner)
    if executable is None:
        inventory.gaps.append(
            Gap("interpreter", "the interpreter", f"none found in {root}; name it with --python")
        )
        return
    for folder in _interpreter.site_folders_in(root, executable) if site_packages else []:
        add_folder(inventory, folder, root)
    if owner is None and (version := _interpreter.version_in(root, executable)):
        inventory.packages.append(
            _upstream("interpreter", "cpython", version, str(_root.locate(root, executable)))
        )
    elif owner is None:
        inventory.gaps.append(
            Gap("interpreter", executable, "no package owns it and no header gives its version")
        )


def _add_system(
    inventory: Inventory, system: System, visible: list[Installed], python: Installed | None
) -> None:
    if not system.installed:
        inventory.gaps.append(
            Gap("system", f"the system packages of {system.root}", "no dpkg or apk records there")
        )
    source = python.source if python else None
    # Kernel images and headers are not code that a guest can call; the running kernel is listed apart.
    others = [p for p in visible if p.source != source and not _is_kernel_payload(p)]
    inventory.packages += system.by_source(others, "system")
    inventory.packages += system.by_source([p for p in system.installed if p.source == source], "interpreter")


def _is_kernel_payload(package: Installed) -> bool:
    return package.name.startswith(("linux-image-", "linux-modules-", "linux-headers", "linux-libc-dev"))


def _upstream(kind: str, name: str, version: str, file: str | None) -> Package:
    return Package(kind, name, version, UPSTREAM, f"pkg:generic/{quote(name)}@{quote(version)}", file)


def add_kernel(inventory: Inventory, host: System, release: str) -> None:
    files = (f"/boot/vmlinuz-{release}", f"/lib/modules/{release}/modules.order")
    if owner := next(filter(None, map(host.owner, files)), None):
        inventory.packages += host.by_source([owner], "kernel")
    else:
        inventory.packages.append(_unowned_kernel("kernel", release))


def _unowned_kernel(kind: str, release: str) -> Package:
    plain = re.match(r"\d+\.\d+(\.\d+)?", release)
    # In 6.1.0-18-amd64 the 0 is a constant, so the number says nothing of which fixes are in.
    if not plain or re.match(r"\d+\.\d+\.0-\d", release):
        return Package(kind, "linux", release, None, f"pkg:generic/linux@{quote(release)}")
    return _upstream(kind, "linux", plain[0], None)


def _add_tier(inventory: Inventory, host: System, isolation: str) -> None:
    try:
        components = importlib.import_module(f"hutch._tiers.{isolation}").components()
        reason = f"none is installed; run `hutch setup {isolation}`"
    except (HutchError, ImportError) as error:
        components, reason = [], str(error)
    if not components:
        inventory.gaps.append(Gap("isolation", f"the parts of {isolation}", reason))
    for component in components:
        inventory.packages += _component(host, component)


def _component(host: System, component: Component) -> list[Package]:
    if component.path and (owner := host.owner(component.path)):
        return host.by_source([owner], "isolation")
    if filed := _filed_as(host, component.purl or ""):
        return [Package("isolation", *filed, component.purl, component.path)]
    if component.name == "linux":
        return [_unowned_kernel("isolation", component.version)]
    return [Package("isolation", component.name, component.version, UPSTREAM, component.purl, component.path)]


def _filed_as(host: System, purl: str) -> tuple[str, str, str | None] | None:
    """The name, version and ecosystem under which advisories know a package URL."""
    parts = re.fullmatch(r"pkg:(\w+)/([^?#]+)@([^@?#]+)\??([^#]*).*", purl)
    if not parts:
        return None
    kind, name, version = parts[1], unquote(parts[2]), unquote(parts[3])
    if kind == "deb":
        # A tier fetches its packages through the host's apt, so they are of the host's release.
        vendor, _, binary = name.partition("/")
        source = dict(parse_qsl(parts[4])).get("upstream", binary)
        return source, version, host.ecosystem if vendor == host.vendor else None
    ecosystem = _PURL_ECOSYSTEMS.get(kind)
    return (normal_name(ecosystem, name), version, ecosystem) if ecosystem else None
