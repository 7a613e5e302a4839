"""Warm imports: modules that a template loads ahead, and that stay hidden until a program imports them.

recorder.py    imports them in the template, and notes what each one imported, read and changed
spies.py       sees the reads and changes that leave no trace in a module's namespace
graph.py       what was noted, and the order in which to replay it
handover.py    in a cell: gives a program the modules that it imports
checks.py      decides whether a real import would have come out the same
prologue.py    spares most of those checks to the imports at the top of a program
libraries.py   what is known of particular modules
extensions.py  lets a native module that the template has loaded be imported for real
"""

from .. import seeds
from . import extensions, graph, recorder
from . import handover as handover

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def load(names: list[str], reseeders: "list[Callable[[], None]]") -> "dict[str, Any]":
    """Returns all the modules that are loaded, by name. Raises if one is installed but cannot be imported.

    Adds to `reseeders` what each cell must call as it starts.
    """
    recorder.Recorder().record(names)
    extensions.install()
    loaded = {name: each.module for name, each in graph.modules.items()}
    for generator in seeds.find_generators(loaded):
        reseed = graph.Effect(seeds.reseed, generator)
        holders = [each for each in graph.modules.values() if _holds(each, generator)]
        maker = next(
            (each for each in holders if all(each in graph.Plan(other).new for other in holders)), None
        )
        if maker:
            maker.steps += (reseed,)
        else:
            reseeders.append(reseed.apply)
    return loaded


def _holds(module: graph.Module, value: object) -> bool:
    return any(each is value for watched in module.namespaces for each in watched[1].values())
