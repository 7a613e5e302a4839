"""An image's manifest and configuration, as skopeo leaves them in a folder."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hutch.image._errors import BuildError
from hutch.image._oci.reference import DIGEST
from hutch.image._oci.space import MIB

_MAX_DOCUMENT_BYTES = 4 * MIB
_CONFIG_TYPES = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
# Go's names, which images use, where they differ from the kernel's.
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Manifest:
    digest: str
    image_id: str
    """The digest of the configuration, which lists the digest of each uncompressed layer."""
    layers: list[tuple[Path, str]]
    """Each one's file, and the digest that it must have when uncompressed."""
    env: list[str]


def read(folder: Path) -> Manifest:
    try:
        digest, manifest = _document(folder / "manifest.json")
        if manifest["schemaVersion"] != 2 or manifest["config"]["mediaType"] not in _CONFIG_TYPES:
            raise BuildError("it is not a container image in the OCI format or Docker's schema 2")
        image_id, config = _document(_blob(folder, manifest["config"]))
        _check_platform(config["os"], config["architecture"])
        files = [_blob(folder, layer) for layer in manifest["layers"]]
        layers = list(zip(files, config["rootfs"]["diff_ids"], strict=True))
        env = (config.get("config") or {}).get("Env") or []
        if not isinstance(env, list) or not all(isinstance(variable, str) for variable in env):
            raise TypeError("Env is not a list of strings")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, FileNotFoundError) as error:
        raise BuildError(f"its manifest or configuration is damaged ({ascii(error)[:200]})") from None
    return Manifest(digest, image_id, layers, env)


def _document(path: Path) -> tuple[str, Any]:
    if path.stat().st_size > _MAX_DOCUMENT_BYTES:
        raise ValueError("it is too large")
    data = path.read_bytes()
    return f"sha256:{hashlib.sha256(data).hexdigest()}", json.loads(data)


def _blob(folder: Path, descriptor: dict[str, Any]) -> Path:
    if not re.fullmatch(DIGEST, descriptor["digest"]):
        raise ValueError("a digest is not SHA-256")
    return folder / str(descriptor["digest"]).removeprefix("sha256:")


def _check_platform(system: str, architecture: str) -> None:
    """skopeo picks this host's image from an index, but takes a lone image whatever it is for."""
    machine = os.uname().machine
    found, wanted = f"{system}/{architecture}", f"linux/{_ARCHITECTURES.get(machine, machine)}"
    if found != wanted:
        raise BuildError(f"it is for {found[:80]!r}, and this host is {wanted!r}")
