"""The value of a snippet's last expression. One that is too large for `output` is shown shortened."""

import builtins
import sys

from . import channel, host, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict)
_SHORT_TEXT_MAX_CHARS = 10_000
_JSON_BYTES_PER_CHAR = 12  # at most: two \u escapes
_MAX_DEPTH = 60
_LAST_VALUE_MARK = "application/vnd.hutch.last-value"


def show(value: object, room: int) -> None:
    """`room` is the snippet's `output` limit, in bytes."""
    vars(builtins)["_"] = value
    if sys.displayhook is not sys.__displayhook__:
        sys.displayhook(value)
        return
    if _is_surely_larger(value, room):
        _show_shortened(_outline(value), room)
        return
    try:
        data = values.encode(value)
    except (TypeError, ValueError):
        data = None
    if data is not None and len(data) > room:
        _show_shortened(_outline(value), room)
        return
    if host.is_structured:
        _display(value, room, data)
        return
    if data is not None:
        host.control.send(channel.VALUE, data)
    if data is None or _is_rich(value):
        _display(value, room - len(data or b""))


def _is_rich(value: object) -> bool:
    kind = type(value)
    return kind not in _PLAIN and any(name.startswith("_repr_") and name.endswith("_") for name in dir(kind))


def _formats(value: object, as_json: bytes | None) -> dict[str, object]:
    if type(value) not in _PLAIN or as_json is None:
        from .display import bundle

        return bundle(value)
    is_json = type(value) in (list, dict) and b'{"$' not in as_json  # it needs no tag
    return {"text/plain": repr(value), **({"application/json": value} if is_json else {})}


def _encode(formats: dict[str, object]) -> bytes:
    return values.encode({**formats, _LAST_VALUE_MARK: ""} if host.is_structured else formats)


def _display(value: object, room: int, as_json: bytes | None = None) -> None:
    formats = _formats(value, as_json)
    if len(data := _encode(formats)) <= room:
        host.control.send(channel.DISPLAY, data)
    else:
        _show_shortened(str(formats["text/plain"]), room)


def _is_surely_larger(value: object, room: int) -> bool:
    """Encoding takes many times a value's own memory, so a huge one must be found without that."""
    try:
        return _room_after((value,), room, 0) < 0
    except RecursionError:
        return False  # it may contain itself, which `repr` shows in a few characters


def _room_after(items: "Any", room: int, depth: int) -> int:
    """Takes from `room` no more than the items need, as JSON or as text. Stops once nothing is left."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    for item in items:
        if isinstance(item, int):
            room -= item.bit_length() // 4 + 1
        elif isinstance(item, (str, bytes, bytearray)):
            room -= len(item)
        elif isinstance(item, float):
            room -= len(float.__repr__(item))
        elif isinstance(item, dict):
            room = _room_after(item, room - 2 * len(item), depth + 1)
            room = _room_after(item.values(), room, depth + 1)
        elif isinstance(item, (list, tuple, set, frozenset)):
            room = _room_after(item, room - len(item), depth + 1)
        if room < 0:
            break
    return room


def _outline(value: "Any") -> str:
    """Like `repr`, with only the start of each collection."""
    import reprlib

    outliner = reprlib.Repr()
    outliner.maxlevel = 3
    outliner.maxlist = outliner.maxtuple = outliner.maxset = outliner.maxfrozenset = outliner.maxdict = 30
    outliner.maxstring = outliner.maxother = 1000
    try:
        return outliner.repr(value[: outliner.maxother] if isinstance(value, (bytes, bytearray)) else value)
    except ValueError:  # an integer with more digits than Python will print
        return object.__repr__(value)


def _show_shortened(text: str, room: int) -> None:
    half = min(_SHORT_TEXT_MAX_CHARS, room // 2 // _JSON_BYTES_PER_CHAR) // 2
    if len(text) > 2 * half:
        text = f"{text[:half]} ... {text[len(text) - half :]}"
    data = _encode({"text/plain": f"{text}\n[shortened to fit the output limit; the whole value is in _]"})
    host.control.send(channel.GUEST_MET, bytes([channel.LIMIT_OUTPUT]))
    if len(data) <= room:
        host.control.send(channel.DISPLAY, data)
