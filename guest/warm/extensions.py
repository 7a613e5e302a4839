"""Real imports of native modules that the template has loaded already.

A process loads a shared library once, and the library's variables keep pointing at the warm modules. NumPy
refuses a second import outright. So a real import loads a copy of the file, which has its own variables.
"""

import _imp
import os
import sys

from .. import _native, folders
from . import graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# From 3.13, the standard library's native modules keep no state outside the module object.
_CAN_SET_UP_TWICE = sys.version_info >= (3, 13)
# If one of these is built into the interpreter it cannot be copied, and before 3.13 it cannot be set up
# twice. Its import then fails, and `asyncio`, `decimal` or `zoneinfo` falls back on its Python version.
_ACCELERATORS = ("_asyncio", "_decimal", "_zoneinfo")
# A second import of these would return the first instance, which refers to the warm modules.
_SINGLETONS = ("_elementtree", "_pickle")

_create_dynamic = _imp.create_dynamic
_loaded: dict[str, graph.Module] = {}
_copies: dict[str, str] = {}


def install() -> None:
    for module in graph.modules.values():
        if _CAN_SET_UP_TWICE and module.name in sys.stdlib_module_names:
            continue
        if module.is_native and module.state != graph.VISIBLE and hasattr(module.module, "__file__"):
            _loaded[module.module.__file__] = module
    # The interpreter leaves a frame with these names out of tracebacks and warnings.
    _create.__code__ = _create.__code__.replace(
        co_filename="<frozen importlib._bootstrap>", co_name="_call_with_frames_removed"
    )
    vars(_imp)["create_dynamic"] = _create


def prepare_real_import(module: graph.Module) -> None:
    name = module.name
    if module.state != graph.REAL_IMPORT or name not in sys.builtin_module_names:
        return
    if name in _SINGLETONS:
        _native.forget_module(module.module)
    elif name in _ACCELERATORS and not _CAN_SET_UP_TWICE:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _create(spec: "Any", *file: "Any") -> "Any":
    path = spec.origin
    if path not in _loaded or _loaded[path].state == graph.VISIBLE:
        return _create_dynamic(spec, *file)
    if not _copies:
        _native.forget_pybind11()
    copy_fd = None
    try:
        if path not in _copies:
            copy_fd = _copy(path)
            # The loader identifies a library by path, and descriptors are reused, so make each path unique.
            _copies[path] = f"/proc/self/fd/{'./' * len(_copies)}{copy_fd}"
        spec.origin = _copies[path]
        module = _create_dynamic(spec, *file)
    finally:
        spec.origin = path
        if copy_fd is not None:
            os.close(copy_fd)
    module.__file__ = path
    return module


def _copy(path: str) -> int:
    try:
        fd = os.memfd_create("extension")
    except (AttributeError, OSError):  # refused where memory is limited by sampling
        name = f"{folders.shared_memory}/.extension-{os.urandom(8).hex()}"
        fd = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o700)
        os.unlink(name)
    try:
        with _open(path, "rb") as source, _open(fd, "wb", closefd=False) as target:
            target.write(source.read())
    except OSError:
        os.close(fd)
        raise
    return fd


_open = open  # saved, because the program may replace the built-in
