"""Warm imports: modules that a template loads ahead, and that stay hidden until a program imports them.

Importing NumPy or pandas takes far longer than a typical run. So the template imports them once, records
what each import did, and takes them out of `sys.modules`. When a program imports one, the agent "reveals"
it: it puts the module back and replays its side effects. If the program has done anything that could
make an import come out differently, the module gets a "real import" instead, as under plain Python.

recorder.py         imports the modules in the template, and records what each imported, read and changed
side_effects.py     records the reads and changes that leave no trace in a module's namespace
graph.py            holds the records, and works out the order in which to replay them
reveal.py           in a cell: reveals the modules that the program imports
checks.py           decides whether a real import would give the same result
leading_imports.py  lets the imports at the top of a program skip most of those checks
libraries.py        special cases for particular modules
extensions.py       allows a real import of a native module that the template has loaded
"""

from .. import folders, seeds
from . import checks, extensions, graph, recorder
from . import reveal as reveal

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
    if folders.are_private:
        reseeders.append(checks.accept_own_folders)
    loaded = {name: each.module for name, each in graph.modules.items()}
    for generator in seeds.find_generators(loaded):
        reseed = graph.Effect(seeds.reseed, generator)
        holders = [each for each in graph.modules.values() if _holds(each, generator)]
        # Reseed it when its module is revealed, if there is a holder that every other holder imports.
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
