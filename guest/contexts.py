"""A snippet's `context`, `restart`, `cwd` and `local_env`.

A context is a `__main__` module and a working folder. All of a session's contexts share its interpreter.
"""

import os
import sys

from . import channel, folders, program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class Contexts:
    def __init__(self, first_names: "dict[str, Any]") -> None:
        """`first_names` are what `__main__` held before any snippet, such as the tools."""
        self._first_names = first_names
        self._current = b""
        self._others: dict[bytes, tuple[ModuleType, str]] = {}
        self._hidden_variables: dict[str, str | None] = {}

    def enter(self, request: channel.Record) -> None:
        """Leaves the snippet's context in `sys.modules["__main__"]`."""
        name, restarts = request.get("context", [b""])[0], request.get("restart") == [b"true"]
        if name != self._current:
            self._switch(name)
        if restarts:
            self._empty(sys.modules["__main__"])
            os.chdir(folders.workspace)
        if "cwd" in request:
            os.chdir(os.fsdecode(folders.resolve(request["cwd"][0])))
        for variable in (each.partition("=")[0] for each in channel.texts(request, "local_env")):
            self._hidden_variables.setdefault(variable, os.environ.get(variable))
        if "local_env" in request:
            program.set_variables({"env": request["local_env"]})

    def leave(self) -> None:
        for variable, value in self._hidden_variables.items():
            os.environ.pop(variable, None)
            if value is not None:
                os.environ[variable] = value
        if "TZ" in self._hidden_variables:
            program.set_variables({})
        self._hidden_variables.clear()

    def _switch(self, name: bytes) -> None:
        try:
            folder = os.getcwd()
        except OSError:  # it has been removed
            folder = folders.workspace
        self._others[self._current], self._current = (sys.modules["__main__"], folder), name
        if name not in self._others:
            self._others[name] = self._empty(type(sys)("__main__")), folders.workspace
        main, folder = self._others.pop(name)
        sys.modules["__main__"] = main
        os.chdir(folder if os.path.isdir(folder) else folders.workspace)

    def _empty(self, main: "ModuleType") -> "ModuleType":
        vars(main).clear()
        vars(main).update(self._first_names)
        if "__annotations__" in self._first_names:
            main.__annotations__ = {}
        return main
