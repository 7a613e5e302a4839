"""Gives a program a warm module when it imports one, together with all that the module imported."""

import _imp
import sys

from .. import imports
from . import checks, extensions, graph, prologue

# Every template has this module. It imports nothing and has no effects, so it can be hidden again.
_SIMPLEST = "keyword"
REHEARSAL = f"import {_SIMPLEST}\n".encode()


def install() -> None:
    graph.settle()
    checks.note_baseline()
    prologue.note_baseline()
    for name, module in graph.modules.items():
        if module.state != graph.VISIBLE:
            imports.providers[name] = _provide


def undo_rehearsal() -> None:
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
            module.state = graph.REFUSED
    finally:
        _imp.release_lock()
    extensions.prepare_real_import(module)
    return None
