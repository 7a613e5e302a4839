"""Whether an answer is the expected one. This runs outside the guest's sandbox, on its hostile output."""

import cmath
import itertools
import numbers
import re
from dataclasses import dataclass
from typing import Any

from .._values import MAX_EXACT_BITS

_TOKEN = re.compile(rb"\S+")
_NUMBER = re.compile(rb"[-+]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][-+]?\d{1,3})?")


@dataclass(frozen=True)
class Comparison:
    by_tokens: bool = False
    tolerance: float | None = None  # absolute or relative, whichever is looser
    by_lines: bool = False
    ignores_case: bool = False

    def stdout_matches(self, got: bytes, expected: bytes) -> bool:
        if self.ignores_case:
            got, expected = _without_case(got), _without_case(expected)
        if self.by_lines:
            got_lines, lines = _lines(got), _lines(expected)
            if self.tolerance is None or len(got_lines) != len(lines):
                return got_lines == lines
            return all(map(self._tokens_match, got_lines, lines))
        if not self.by_tokens and self.tolerance is None:
            return got == expected
        return self._tokens_match(got, expected)

    def _tokens_match(self, got: bytes, expected: bytes) -> bool:
        pairs = itertools.zip_longest(_TOKEN.finditer(got), _TOKEN.finditer(expected))
        return all(a and b and self._token_matches(a[0], b[0]) for a, b in pairs)

    def _token_matches(self, got: bytes, expected: bytes) -> bool:
        if got == expected:
            return True
        both_numbers = _NUMBER.fullmatch(got) and _NUMBER.fullmatch(expected)
        return bool(both_numbers) and self._is_close(float(got), float(expected))

    def _is_close(self, got: complex, expected: complex) -> bool:
        try:
            return (
                self.tolerance is not None
                and cmath.isfinite(got)
                and cmath.isclose(got, expected, rel_tol=self.tolerance, abs_tol=self.tolerance)
            )
        except OverflowError:
            return False

    def value_matches(self, got: Any, expected: Any) -> bool:
        """As `==`, but True is not 1, NaN is NaN, and a tuple or an array is a list."""
        got, expected = _without_array(got), _without_array(expected)
        if isinstance(expected, list | tuple):
            same_size = isinstance(got, list | tuple) and len(got) == len(expected)
            return same_size and all(map(self.value_matches, got, expected))
        if isinstance(expected, dict):
            same_keys = isinstance(got, dict) and got.keys() == expected.keys()
            return same_keys and all(self.value_matches(got[key], item) for key, item in expected.items())
        if isinstance(expected, set | frozenset):
            return isinstance(got, set | frozenset) and got == expected
        if _is_number(got) and _is_number(expected):
            return self._number_matches(got, expected)
        if (
            isinstance(got, str)
            and isinstance(expected, str)
            and (self.by_tokens or self.by_lines or self.ignores_case)
        ):
            return self._text_matches(got, expected)
        return type(got) is type(expected) and bool(got == expected)

    def _number_matches(self, got: Any, expected: Any) -> bool:
        is_decimal = not isinstance(expected, numbers.Complex)
        if is_decimal and isinstance(got, int) and got.bit_length() > MAX_EXACT_BITS:
            return False
        try:
            return bool(
                got == expected or (got != got and expected != expected) or self._is_close(got, expected)
            )
        except ArithmeticError:  # a Decimal's signalling NaN
            return False

    def _text_matches(self, got: str, expected: str) -> bool:
        if self.ignores_case:
            got, expected = got.casefold(), expected.casefold()
        if self.by_lines:
            return _lines(got.encode(errors="surrogatepass")) == _lines(
                expected.encode(errors="surrogatepass")
            )
        return got.split() == expected.split() if self.by_tokens else got == expected


def _lines(text: bytes) -> list[bytes]:
    return [line.rstrip() for line in text.removeprefix(b"\xef\xbb\xbf").rstrip().splitlines()]


def _without_case(text: bytes) -> bytes:
    return text.decode(errors="surrogateescape").casefold().encode(errors="surrogateescape")


def _without_array(value: Any) -> Any:
    """NumPy's scalars have `tolist` too."""
    return value.tolist() if type(value).__module__ in ("numpy", "array") else value


def _is_number(value: object) -> bool:
    return type(value) in (int, float) or (isinstance(value, numbers.Number) and not isinstance(value, bool))
