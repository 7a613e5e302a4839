"""The ways of confining a guest that the shared suites run against. Each module here lists some in TIERS."""

import importlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

import hutch


@dataclass(frozen=True)
class Tier:
    name: str
    options: dict = field(default_factory=dict)
    slow: bool = False
    prepare: Callable = lambda: None
    # How many times longer than usual a guest may take, as under emulation.
    patience: float = float(os.environ.get("HUTCH_TEST_PATIENCE", "1"))
    # The outcome to expect, by the name of the test or case, where this tier differs from the default.
    differences: dict = field(default_factory=dict)
    # For each feature that guests do not have here, the containment tests that cannot run without it.
    lacks: dict = field(default_factory=dict)

    def marks(self):
        """wasm would start on any host, but some of its probes name system folders."""
        needs_namespaces = "namespaces" not in self.lacks
        return [pytest.mark.slow] * self.slow + [pytest.mark.needs_namespaces] * needs_namespaces

    def open(self, **options):
        return hutch.Sandbox(**{**self.options, **options})

    def place_for(self, folder):
        """Where a guest can have this folder mounted."""
        return str(folder) if "namespaces" in self.lacks else "/shown"


def every_tier():
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    tiers = [tier for module in modules for tier in module.TIERS]
    return [pytest.param(tier, id=tier.name, marks=tier.marks()) for tier in tiers]
