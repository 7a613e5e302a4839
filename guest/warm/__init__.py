"""Warm imports: modules that a template loads ahead, and that stay hidden until a program imports them.

recorder.py    imports them in the template, and notes what each one imported, read and changed
spies.py       sees the reads and changes that leave no trace in a module's namespace
graph.py       what was noted, and the order in which to replay it
handover.py    in a cell: gives a program the modules that it imports
checks.py      decides whether a real import would have come out the same
libraries.py   what is known of particular modules
extensions.py  lets a native module that the template has loaded be imported for real
"""

from . import extensions, graph, handover, recorder


def load(names: list[str]) -> dict[str, object]:
    """Returns all the modules that are loaded, by name. Raises if one is installed but cannot be imported."""
    recorder.Recorder().record(names)
    extensions.install()
    handover.install()
    return {name: each.module for name, each in graph.modules.items()}
