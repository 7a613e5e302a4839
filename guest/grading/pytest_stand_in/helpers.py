"""What a test calls: `raises`, `approx`, and the ways to end early."""

import importlib
import math
import re
import sys
from collections.abc import Mapping
from typing import Any, NoReturn


# As in pytest, `except Exception` catches none of these.
class Failed(BaseException):
    pass


class Skipped(BaseException):
    pass


class ExpectedFailure(BaseException):
    pass


def fail(reason: str = "", pytrace: bool = True) -> NoReturn:
    raise Failed(reason)


def skip(reason: str = "", *, allow_module_level: bool = False) -> NoReturn:
    raise Skipped(reason)


def xfail(reason: str = "") -> NoReturn:
    raise ExpectedFailure(reason)


def importorskip(name: str) -> object:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        skip()


class _Raises:
    """Both the context manager and what it gives."""

    def __init__(self, expected: Any, pattern: Any) -> None:
        self._expected, self._pattern = expected, pattern

    def __enter__(self) -> "_Raises":
        return self

    def __exit__(self, kind: Any, error: Any, traceback: object) -> bool:
        if kind is None:
            fail(f"DID NOT RAISE {self._expected}")
        self.type, self.value, self.tb, self.typename = kind, error, traceback, kind.__name__
        return self.errisinstance(self._expected) and (self._pattern is None or self.match(self._pattern))

    def errisinstance(self, kind: Any) -> bool:
        return isinstance(self.value, kind)

    def exconly(self) -> str:
        return f"{self.typename}: {self.value}"

    def match(self, pattern: Any) -> bool:
        if not re.search(pattern, str(self.value)):
            raise AssertionError(f"{pattern!r} does not match {str(self.value)!r}")
        return True


def raises(expected: Any, *call: Any, **keywords: Any) -> _Raises:
    if not call:
        return _Raises(expected, pattern=keywords.pop("match", None), **keywords)
    with _Raises(expected, None) as caught:
        call[0](*call[1:], **keywords)
    return caught


def _is_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


class approx:
    __array_ufunc__ = None  # so that NumPy leaves `array == approx(...)` to this class
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, expected: Any, rel: Any = None, abs: Any = None, nan_ok: bool = False) -> None:
        self.expected, self._nan_ok = expected, nan_ok
        self._relative = rel if rel is not None else 1e-6 if abs is None else 0
        self._absolute = abs if abs is not None else 1e-12

    def __repr__(self) -> str:
        return f"approx({self.expected!r})"

    def __bool__(self) -> NoReturn:
        raise AssertionError("approx() is for comparing, as in `assert a == approx(b)`")

    def __eq__(self, actual: object) -> bool:
        return self._matches(actual, self.expected)

    def _matches(self, actual: Any, expected: Any) -> bool:
        actual, expected = (each.tolist() if _is_array(each) else each for each in (actual, expected))
        if isinstance(expected, Mapping):
            has_keys = isinstance(actual, Mapping) and actual.keys() == expected.keys()
            return has_keys and all(self._matches(actual[key], expected[key]) for key in expected)
        if isinstance(expected, list | tuple):
            has_size = isinstance(actual, list | tuple) and len(actual) == len(expected)
            return has_size and all(map(self._matches, actual, expected))
        if isinstance(expected, bool) or isinstance(actual, bool):
            return actual is expected
        if actual == expected:
            return True
        if not all(hasattr(each, "conjugate") for each in (type(actual), type(expected))):
            return False
        got, wanted = complex(actual), complex(expected)
        if wanted != wanted:
            return self._nan_ok and got != got
        allowed = max(float(self._relative) * abs(wanted), float(self._absolute))
        return math.isfinite(abs(wanted)) and abs(got - wanted) <= allowed
