"""Python values as JSON, for both sides of the boundary. Nothing is ever pickled.

What JSON lacks becomes an object with one key:

    {"$bytes": "aGk="}            bytes, as base64
    {"$float": "nan"}             also "inf" and "-inf"
    {"$int": "-0x1f"}             an integer of more than 4000 digits; shorter ones are plain numbers
    {"$dict": [[1, "a"], ...]}    a dict with a key that is not a string, or that would look like one of these

A guest loads this file too, so it uses the C scanner directly: `json` would import `re`.
"""

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MAX_DEPTH = 60
_MAX_PLAIN_INT_BITS = 13_000
_TAGS = ("$bytes", "$float", "$int", "$dict")
_quote = _json.encode_basestring_ascii


def encode(value: object) -> bytes:
    """Raises TypeError for what is not JSON data, and ValueError for what nests too deep."""
    return _text(value, 0).encode()


def _text(value: "Any", depth: int) -> str:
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
        return f"[{','.join([_text(item, depth + 1) for item in value])}]"
    if isinstance(value, dict):
        return _object_text(value, depth + 1)
    if isinstance(value, (bytes, bytearray)):
        import binascii

        return f'{{"$bytes":"{binascii.b2a_base64(value, newline=False).decode()}"}}'
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return _text(value.item(), depth + 1)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON data")


def _object_text(value: "dict[Any, Any]", depth: int) -> str:
    if all(isinstance(key, str) for key in value) and not (len(value) == 1 and next(iter(value)) in _TAGS):
        return f"{{{','.join([f'{_quote(key)}:{_text(item, depth)}' for key, item in value.items()])}}}"
    if any(isinstance(key, tuple) for key in value):
        raise TypeError("a key of type tuple is not JSON data")
    pairs = [f"[{_text(key, depth)},{_text(item, depth)}]" for key, item in value.items()]
    return f'{{"$dict":[{",".join(pairs)}]}}'


def _from_base64(text: str) -> bytes:
    import binascii

    return binascii.a2b_base64(text)


def _from_pairs(pairs: "list[Any]") -> "dict[Any, Any]":
    """Numbers hash predictably, so a guest could pick keys that take the host quadratic time."""
    if len(pairs) - len({hash(key) for key, _ in pairs}) > 100:
        raise ValueError("too many keys with one hash")
    return dict(pairs)


_READERS: "dict[str, tuple[type, Callable[[Any], object]]]" = {
    "$bytes": (str, _from_base64),
    "$float": (str, float),
    "$int": (str, lambda text: int(text, 16)),
    "$dict": (list, _from_pairs),
}


def untag(mapping: "dict[str, Any]") -> object:
    """An `object_hook`. A tag that is malformed stays the plain object that it is."""
    if len(mapping) == 1:
        ((tag, content),) = mapping.items()
        if tag in _READERS and isinstance(content, _READERS[tag][0]):
            try:
                return _READERS[tag][1](content)
            except (TypeError, ValueError):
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
