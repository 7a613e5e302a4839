"""Reseeds the random generators that a cell inherits, so that no two cells get the same numbers."""

import os

from . import gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def find_generators(loaded: "dict[str, Any]") -> "list[Any]":
    """Every generator that `gc.freeze` has not hidden. `loaded` maps names to the loaded modules."""
    gc.collect()
    kinds = [loaded["random"].Random] if "random" in loaded else []
    if numpy_random := loaded.get("numpy.random"):
        kinds += [numpy_random.RandomState, numpy_random.Generator]
    found = [thing for thing in gc.get_objects() if issubclass(type(thing), tuple(kinds))]
    # The `random` module reseeds its own at every fork.
    return [each for each in found if each is not getattr(loaded.get("random"), "_inst", None)]


def reseed(generator: "Any") -> None:
    if hasattr(generator, "seed"):
        generator.seed()
    else:
        generator.bit_generator.state = type(generator.bit_generator)().state


def reseed_preloads(generators: "list[Any]", loaded: "dict[str, Any]") -> None:
    for generator in generators:
        reseed(generator)
    if "_ssl" in loaded:
        loaded["_ssl"].RAND_add(os.urandom(32), 32.0)
    if "torch" in loaded:
        loaded["torch"].seed()
    if "multiprocessing.process" in loaded:
        loaded["multiprocessing.process"].current_process().authkey = os.urandom(32)
