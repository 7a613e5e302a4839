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
    # For a test or case that ends otherwise here, by name: what to expect instead.
    differences: dict = field(default_factory=dict)

    def open(self, **options):
        return hutch.Sandbox(**{**self.options, **options})


def every_tier():
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    tiers = [tier for module in modules for tier in module.TIERS]
    return [pytest.param(tier, id=tier.name, marks=[pytest.mark.slow] * tier.slow) for tier in tiers]
