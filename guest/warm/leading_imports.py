"""Detects a program that has so far only imported warm modules, and so cannot have patched any."""

import sys

from .. import _native

_IMPORTS = '"A docstring."\nimport a, b.c.d as e\nfrom f import g\nfrom h import *\nimport i\n'
# The opcodes that imports compile to, which vary by version. The sample's final return is left out.
_OPCODES = compile(_IMPORTS, "", "exec").co_code[:-2:2]
_VARINT_BITS = 6
_VARINT_MASK = (1 << _VARINT_BITS) - 1
_real_imports = -1


def save_baseline() -> None:
    global _real_imports
    _real_imports = _native.count_real_imports()


def is_all_so_far() -> bool:
    if _real_imports != _native.count_real_imports():
        return False
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
    code, done = frame.f_code, frame.f_lasti // 2
    is_main_program = code.co_name == "<module>" and code.co_filename == frame.f_globals.get("__file__")
    if not is_main_program or code.co_code[: 2 * done : 2].strip(_OPCODES):
        return False
    # An exception handler is placed later in the code, and may have jumped back.
    handlers = getattr(code, "co_exceptiontable", b"")
    return not handlers or done < _first_protected(handlers)


def _first_protected(table: bytes) -> int:
    """A lower bound on the number of the first instruction in a `try`. The format is CPython's varint."""
    first = table[0] & _VARINT_MASK
    return first << _VARINT_BITS | table[1] & _VARINT_MASK if table[0] >> _VARINT_BITS & 1 else first
