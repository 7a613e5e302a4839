"""Which of the solution's names the tests see, and the module that they get from `import solution`.

Without an import they see only the names that their source mentions. So a solution cannot slip in a test of
its own, or a hook such as `load_tests`.
"""

import builtins
import sys

from . import proxies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .tests import TestsLink

_USUAL_ALIASES = {"np": "numpy", "pd": "pandas"}
# Tests judge with these, so a solution's own `math` must not stand in for the real one.
_FOR_CHECKING = ("math", "cmath", "numpy", "pandas", "operator", "re", "json", "sys", "unittest", "pytest")


class _Globals:
    """The solution's top-level names. It serves as the module's `__dict__`."""

    def __init__(self, link: "TestsLink", module: object, names: "list[str]") -> None:
        self.link, self.module, self._names = link, module, names
        self.visible: dict[str, object] = {}

    def take(self, thing: object) -> object:
        if isinstance(thing, proxies.Mirror):
            self.link.named_classes.add(id(thing))
        return thing

    def read(self, name: str) -> object:
        if not proxies.is_forwarded(name):
            raise AttributeError(name)
        return self.take(self.link.request("getattr", self.module, name))

    def get(self, name: str, default: object = None) -> object:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`

    def __getitem__(self, name: str) -> object:
        try:
            return self.read(name)
        except AttributeError:
            raise KeyError(name) from None

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __iter__(self) -> "Iterator[str]":
        return iter(self._names)

    def items(self) -> "list[tuple[str, object]]":
        return [(name, self[name]) for name in self._names]


def _stand_in(name: str, names: _Globals) -> "Any":
    class SolutionModule(type(sys)):  # type: ignore[misc]
        __dict__: "Any" = property(lambda self: names)

        def __getattr__(self, name: str) -> object:
            if name != "__all__":
                return names.read(name)
            # `from solution import *` replaces nothing that the tests have already.
            return [each for each in names.visible if each not in sys._getframe(1).f_globals]

        def __setattr__(self, name: str, value: object) -> None:
            names.link.request("setattr", names.module, name, value)

        def __delattr__(self, name: str) -> None:
            names.link.request("delattr", names.module, name)

        def __dir__(self) -> "list[str]":
            return list(names)

    return SolutionModule(name)


def _library_for(name: str, module: object, source: str) -> "str | None":
    """Tests often use `math.isclose` on the strength of the solution's import. They get their own `math`."""
    library = _USUAL_ALIASES.get(name, name)
    if library in _FOR_CHECKING and f"{name}." in source:
        return library
    return library if module == library and library in sys.stdlib_module_names else None


def connect(link: "TestsLink", module_name: str, mentioned: "set[str]", source: str) -> "dict[str, object]":
    """Starts the solution. Returns the names that the tests see without importing them."""
    module, all_names = link.converse(None)[1]
    names = _Globals(link, module, [name for name in all_names if type(name) is str and name[:2] != "__"])
    wanted = sorted(mentioned.intersection(names) - (vars(builtins).keys() - {"display"}))
    found = link.request("globals", module, tuple(wanted)) if wanted else ()
    for name, (thing, its_module) in zip(wanted, found, strict=True):
        library = _library_for(name, its_module, source)
        try:
            names.visible[name] = __import__(library) if library else names.take(thing)
        except ImportError:
            names.visible[name] = thing
    stand_in = sys.modules[module_name] = _stand_in(module_name, names)
    return {module_name: stand_in, **names.visible} if module_name in mentioned else names.visible
