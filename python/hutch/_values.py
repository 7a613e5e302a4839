"""Python values as JSON, for both sides of the boundary. Nothing is ever pickled.

What JSON lacks becomes an object with one key:

    {"$bytes": "aGk="}            bytes, as base64
    {"$float": "nan"}             also "inf" and "-inf"
    {"$int": "-0x1f"}             an integer of more than 4000 digits; shorter ones are plain numbers
    {"$dict": [[1, "a"], ...]}    a dict with a key that is not a string, or that would look like one of these

A function's arguments and answer may hold more:

    {"$tuple": [1, 2]}            also "$set" and "$frozenset"
    {"$complex": [1.0, 2.0]}
    {"$decimal": "1.50"}
    {"$fraction": [1, 3]}
    {"$date": "2024-02-29"}       also "$time" and "$datetime", in ISO 8601
    {"$timedelta": [1, 0, 0]}     days, seconds and microseconds
    {"$array": {"dtype": "int64", "shape": [2], "data": [1, 2]}}    a NumPy array, its items in C order

A guest loads this file too, so it uses the C scanner directly: `json` would import `re`.
"""

import _json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

# What `encode` accepts.
PLAIN = 0  # JSON data and bytes. A tuple becomes a list
RICH = 1  # every type above. A tuple becomes a list, except in a key or a set
EXACT = 2  # the same, and a tuple stays one

_MAX_DEPTH = 60
_MAX_PLAIN_INT_BITS = 13_000
# Reducing a fraction, or comparing an integer with a Decimal, takes quadratic time.
MAX_EXACT_BITS = 1 << 16
_ARRAY_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex", "U": "str", "O": "object"}
_DTYPES = frozenset(
    [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    + ["bool", "float16", "float32", "float64", "complex64", "complex128", "str", "object"]
)
_quote = _json.encode_basestring_ascii


class ArrayAsList(list):  # type: ignore[type-arg]
    """A NumPy array as nested lists, where NumPy is not installed. It is encoded as an array again."""

    content: "dict[str, Any]"


def encode(value: object, mode: int = PLAIN) -> bytes:
    """Raises TypeError for a type that `mode` does not accept, and ValueError for what nests too deep."""
    return _text(value, 0, mode).encode()


def _text(value: "Any", depth: int, mode: int) -> str:
    if value is None or value is True or value is False:
        return "null" if value is None else "true" if value else "false"
    if isinstance(value, str):
        return _quote(value)
    if isinstance(value, int):
        return (
            int.__repr__(value) if value.bit_length() <= _MAX_PLAIN_INT_BITS else f'{{"$int":"{hex(value)}"}}'
        )
    if isinstance(value, float):
        text = float.__repr__(value)
        return f'{{"$float":"{text}"}}' if text[-1] in "nf" else text
    if depth >= _MAX_DEPTH:
        raise ValueError(f"the value nests more than {_MAX_DEPTH} deep, or contains itself")
    if isinstance(value, (list, tuple)):
        if mode and type(value) is ArrayAsList:
            return f'{{"$array":{_text(value.content, depth + 1, mode)}}}'
        if mode == EXACT and isinstance(value, tuple):
            return f'{{"$tuple":{_text(list(value), depth + 1, mode)}}}'
        return f"[{','.join([_text(item, depth + 1, mode) for item in value])}]"
    if isinstance(value, dict):
        return _object_text(value, depth + 1, mode)
    if isinstance(value, (bytes, bytearray)):
        import binascii

        return f'{{"$bytes":"{binascii.b2a_base64(value, newline=False).decode()}"}}'
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return _text(value.item(), depth + 1, mode)
    if mode and _is_a(value, "array", "array"):
        return _text(value.tolist(), depth, mode)
    if mode and (tagged := _tagged(value)):
        return f'{{"{tagged[0]}":{_text(tagged[1], depth + 1, EXACT)}}}'
    raise TypeError(f"a value of type {type(value).__name__} is not JSON data")


def _object_text(value: "dict[Any, Any]", depth: int, mode: int) -> str:
    if all(isinstance(key, str) for key in value) and not (len(value) == 1 and next(iter(value)) in _READERS):
        return f"{{{','.join([f'{_quote(key)}:{_text(item, depth, mode)}' for key, item in value.items()])}}}"
    if mode == PLAIN and any(isinstance(key, tuple) for key in value):
        raise TypeError("a key of type tuple is not JSON data")
    key_mode = EXACT if mode else PLAIN
    pairs = [f"[{_text(key, depth, key_mode)},{_text(item, depth, mode)}]" for key, item in value.items()]
    return f'{{"$dict":[{",".join(pairs)}]}}'


def _is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing the module: if that is not loaded, no value can be of its class."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def _tagged(value: "Any") -> "tuple[str, object] | None":
    if isinstance(value, (set, frozenset)):
        return "$set" if isinstance(value, set) else "$frozenset", list(value)
    if isinstance(value, complex):
        return "$complex", [value.real, value.imag]
    if _is_a(value, "decimal", "Decimal"):
        return "$decimal", str(value)
    if _is_a(value, "fractions", "Fraction"):
        return "$fraction", [value.numerator, value.denominator]
    if _is_a(value, "datetime", "timedelta"):
        return "$timedelta", [value.days, value.seconds, value.microseconds]
    for name in ("datetime", "date", "time"):  # a datetime is also a date
        if _is_a(value, "datetime", name):
            return f"${name}", value.isoformat()
    if _is_a(value, "numpy", "ndarray") and (kind := _ARRAY_KINDS.get(value.dtype.kind)):
        dtype = kind if kind in _DTYPES else value.dtype.name
        if dtype in _DTYPES:
            return "$array", {"dtype": dtype, "shape": list(value.shape), "data": list(value.flat)}
    return None


# The readers get a guest's data, so none may take much more time or memory than the data's size suggests.


def _from_base64(text: str) -> bytes:
    import binascii

    return binascii.a2b_base64(text)


def _is_small(value: object) -> bool:
    if isinstance(value, (tuple, frozenset)):
        return all(map(_is_small, value))
    return not isinstance(value, int) or value.bit_length() <= MAX_EXACT_BITS


def _check_keys(keys: "Collection[object]") -> None:
    """Refuses many colliding keys: numbers hash predictably, so a guest could cause quadratic work."""
    collisions = len(keys) - len(set(map(hash, keys)))
    if collisions > 100 or (collisions and not all(map(_is_small, keys))):
        raise ValueError("too many keys with one hash")


def _from_pairs(pairs: "list[Any]") -> "dict[Any, Any]":
    _check_keys([key for key, _ in pairs])
    return dict(pairs)


def _members(items: "list[Any]") -> "list[Any]":
    _check_keys(items)
    return _small(items)


def _small(items: "list[Any]") -> "list[Any]":
    if not all(map(_is_small, items)):
        raise ValueError("an integer is too large")
    return items


def _integers(items: "list[Any]", count: int) -> "list[int]":
    if [type(item) for item in items] != [int] * count:
        raise ValueError(f"expected {count} integers")
    return _small(items)


def _from_iso(name: str) -> "Callable[[str], object]":
    return lambda text: getattr(__import__("datetime"), name).fromisoformat(text)


def _from_array(content: "dict[str, Any]") -> object:
    dtype, shape, data = content["dtype"], content["shape"], content["data"]
    if dtype not in _DTYPES or type(shape) is not list or type(data) is not list or len(shape) > 32:
        raise ValueError("not an array")
    size, cells, lists = 1, 1, 0
    for length in _integers(shape, len(shape)):
        size, cells, lists = size * length, cells * max(length, 1), lists + size
    if size != len(data) or min(shape, default=0) < 0 or cells > max(size, 1 << 16):
        raise ValueError("the shape does not fit the data")
    allowed = (str,) if dtype == "str" else (bool, int, float, complex)
    if dtype != "object" and not all(type(item) in allowed for item in data):
        raise ValueError("the items do not fit the dtype")
    if dtype == "str" and size * max(map(len, data), default=0) > 16 * (sum(map(len, data)) + size):
        dtype = "object"  # NumPy would pad every string to the longest
    try:
        numpy = __import__("numpy")
    except ImportError:
        if lists > 3 * size + 32:
            raise ValueError("as nested lists, the array is far larger than its data") from None
        array = ArrayAsList(_nested(data, shape))
        array.content = content
        return array
    with numpy.errstate(all="ignore"):
        flat = numpy.fromiter(data, object, size) if dtype == "object" else numpy.array(data, dtype)
    return flat.reshape(shape)


def _nested(data: "list[Any]", shape: "list[int]") -> "list[Any]":
    if len(shape) < 2:
        return data
    step = len(data) // max(shape[0], 1)
    return [_nested(data[row * step : (row + 1) * step], shape[1:]) for row in range(shape[0])]


_READERS: "dict[str, tuple[type, Callable[[Any], object]]]" = {
    "$bytes": (str, _from_base64),
    "$float": (str, float),
    "$int": (str, lambda text: int(text, 16)),
    "$dict": (list, _from_pairs),
    "$tuple": (list, tuple),
    "$set": (list, lambda items: set(_members(items))),
    "$frozenset": (list, lambda items: frozenset(_members(items))),
    "$complex": (list, lambda parts: complex(*map(float, parts))),
    "$decimal": (str, lambda text: __import__("decimal").Decimal(text)),
    "$fraction": (list, lambda parts: __import__("fractions").Fraction(*_integers(parts, 2))),
    "$date": (str, _from_iso("date")),
    "$time": (str, _from_iso("time")),
    "$datetime": (str, _from_iso("datetime")),
    "$timedelta": (list, lambda parts: __import__("datetime").timedelta(*_integers(parts, 3))),
    "$array": (dict, _from_array),
}


def untag(mapping: "dict[str, Any]") -> object:
    """An `object_hook`. A tag that is malformed stays the plain object that it is."""
    if len(mapping) == 1:
        ((tag, content),) = mapping.items()
        if tag in _READERS and isinstance(content, _READERS[tag][0]):
            try:
                return _READERS[tag][1](content)
            except (TypeError, ValueError, ArithmeticError, KeyError):
                pass
    return mapping


class _Settings:
    strict = True
    object_hook = staticmethod(untag)
    object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def decode(data: bytes) -> "Any":
    """`data` is JSON that the supervisor has checked, or that `encode` made."""
    settings: Any = _Settings
    return _json.make_scanner(settings)(data.decode().lstrip(), 0)[0]
