"""Whether an answer is the expected one. This runs outside the sandbox, on the guest's hostile output."""

import itertools
import math
import re
from dataclasses import dataclass
from typing import Any

_TOKEN = re.compile(rb"\S+")
_NUMBER = re.compile(rb"[-+]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][-+]?\d{1,3})?")


@dataclass(frozen=True)
class Comparison:
    by_tokens: bool = False
    tolerance: float | None = None  # absolute or relative, whichever is looser

    def stdout_matches(self, got: bytes, expected: bytes) -> bool:
        if not self.by_tokens and self.tolerance is None:
            return got == expected
        pairs = itertools.zip_longest(_TOKEN.finditer(got), _TOKEN.finditer(expected))
        return all(a and b and self._token_matches(a[0], b[0]) for a, b in pairs)

    def _token_matches(self, got: bytes, expected: bytes) -> bool:
        if got == expected:
            return True
        both_numbers = _NUMBER.fullmatch(got) and _NUMBER.fullmatch(expected)
        return bool(both_numbers) and self._is_close(float(got), float(expected))

    def _is_close(self, got: float, expected: float) -> bool:
        try:
            return (
                self.tolerance is not None
                and math.isfinite(got)
                and math.isclose(got, expected, rel_tol=self.tolerance, abs_tol=self.tolerance)
            )
        except OverflowError:
            return False

    def value_matches(self, got: Any, expected: Any) -> bool:
        """As `==`, but True is not 1, NaN is NaN, and a tuple is a list."""
        if isinstance(expected, list | tuple):
            same_size = isinstance(got, list) and len(got) == len(expected)
            return same_size and all(map(self.value_matches, got, expected))
        if isinstance(expected, dict):
            same_keys = isinstance(got, dict) and got.keys() == expected.keys()
            return same_keys and all(self.value_matches(got[key], item) for key, item in expected.items())
        if _is_number(got) and _is_number(expected):
            return bool(
                got == expected or (got != got and expected != expected) or self._is_close(got, expected)
            )
        if self.by_tokens and isinstance(got, str) and isinstance(expected, str):
            return got.split() == expected.split()
        return type(got) is type(expected) and bool(got == expected)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
