"""Gives a program a warm module when it imports one, together with all that the module imported."""

import _imp

from .. import imports
from . import checks, extensions, graph


def install() -> None:
    checks.note_baseline()
    for name, module in graph.modules.items():
        if module.state != graph.VISIBLE:
            imports.providers[name] = _provide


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
    extensions.check_reloadable(module)
    return None
