"""An inventory as a CycloneDX 1.6 bill of materials."""

import uuid
from datetime import datetime, timezone
from typing import Any

from hutch.image import _lock
from hutch.image._match import Inventory
from hutch.image._report import Package
from hutch.image._store import Image

_TYPES = {"interpreter": "platform", "kernel": "operating-system", "isolation": "application"}
_ALGORITHMS = {"sha256": "SHA-256", "sha384": "SHA-384", "sha512": "SHA-512"}


def _download(wheel: _lock.Table) -> dict[str, Any]:
    hashes = [{"alg": _ALGORITHMS[kind], "content": value} for kind, value in wheel["hashes"].items()]
    return {"type": "distribution", "url": wheel["url"], "hashes": hashes}


def _component(package: Package, wheels: list[_lock.Table]) -> dict[str, Any]:
    properties = [("hutch:kind", package.kind), *(("hutch:binary", name) for name in package.binaries)]
    return {
        "type": _TYPES.get(package.kind, "library"),
        "bom-ref": f"{package.kind}:{package.name}@{package.version}",
        "name": package.name,
        "version": package.version,
        **({"purl": package.purl} if package.purl else {}),
        **({"externalReferences": [_download(wheel) for wheel in wheels]} if wheels else {}),
        "properties": [{"name": name, "value": value} for name, value in properties],
    }


def _metadata(inventory: Inventory, image: Image | None) -> dict[str, Any]:
    subject = {"name": image.name, "version": image.digest} if image else {"name": inventory.target}
    return {
        "timestamp": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "tools": {"components": [{"type": "application", "name": "hutch"}]},
        "component": {"type": "container", "bom-ref": "subject", **subject},
        "properties": [
            {"name": "hutch:not-listed", "value": f"{g.subject}: {g.reason}"} for g in inventory.gaps
        ],
    }


def cyclonedx(inventory: Inventory, image: Image | None) -> dict[str, Any]:
    entries = _lock.read(image.lock)["packages"] if image else []
    wheels = {("python", entry["name"], entry["version"]): entry["wheels"] for entry in entries}
    listed = (_component(p, wheels.get((p.kind, p.name, p.version), [])) for p in inventory.packages)
    components = {component["bom-ref"]: component for component in listed}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": _metadata(inventory, image),
        "components": list(components.values()),
        "compositions": [
            {"aggregate": "incomplete" if inventory.gaps else "unknown", "assemblies": ["subject"]}
        ],
    }
