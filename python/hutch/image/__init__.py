"""Images: pinned, vetted packages for guests, and a scan of all that a guest can see.

Each `hutch image` subcommand is a function here. See docs/images.md and docs/scanning.md.
"""

from hutch.image._build import build
from hutch.image._errors import BuildError
from hutch.image._manifest import verify
from hutch.image._policy import Policy, PolicyError, Waiver
from hutch.image._report import Coverage, Finding, Gap, Package, Report
from hutch.image._scan import sbom, scan
from hutch.image._store import Base, Image, list_images, remove, show
from hutch.image._update import update_db

__all__ = [
    "Base",
    "BuildError",
    "Coverage",
    "Finding",
    "Gap",
    "Image",
    "Package",
    "Policy",
    "PolicyError",
    "Report",
    "Waiver",
    "build",
    "list_images",
    "remove",
    "sbom",
    "scan",
    "show",
    "update_db",
    "verify",
]
