"""Gives a program a warm module when it imports one, together with all that the module imported."""

import _imp
import sys

from .. import imports
from . import checks, extensions, graph, leading_imports

# Every template has this module. It imports nothing and has no effects, so a dummy job can import it
# and it can then be hidden again.
_SIMPLEST = "keyword"
DUMMY_IMPORT = f"import {_SIMPLEST}\n".encode()


def install() -> None:
    graph.compact()
    checks.save_baseline()
    leading_imports.save_baseline()
    for name, module in graph.modules.items():
        if module.state != graph.VISIBLE:
            imports.providers[name] = _provide


def undo_dummy_import() -> None:
    checks.forget_folders()
    if _SIMPLEST in imports.providers:
        del sys.modules[_SIMPLEST]
        graph.modules[_SIMPLEST].state = graph.HIDDEN


def _provide(name: str) -> object:
    module = graph.modules[name]
    _imp.acquire_lock()
    try:
        plan = graph.Plan(module)
        if plan.is_possible and checks.allow(plan):
            for step in plan.steps:
                step.apply()
            return module.module
        if module.state == graph.HIDDEN:
            module.state = graph.REAL_IMPORT
    finally:
        _imp.release_lock()
    extensions.prepare_real_import(module)
    return None
