"""The isolation tiers beyond `container`: one module each, with `components() -> list[Component]`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Component:
    """One of a tier's own parts, such as its kernel or runtime, for the scan and the SBOM."""

    name: str
    version: str
    path: str | None
    """A file whose owning system package can be looked up, or None."""
    purl: str | None
    """Its package URL. `deb`, `npm`, `pypi`, `golang` and `cargo` ones are matched by version."""
