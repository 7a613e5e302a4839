"""Passes text to the other run of a pair, and waits for its answer. The text is ASCII."""

import _json

from .. import channel, host

_PART_CHARS = 200_000  # quoted, a part is within the size that src/supervisor/pair.c allows
MESSAGE_MAX_CHARS = 256 << 20
_MORE, _LAST = "+", "."


class PeerError(Exception):
    """The other run has ended, or has sent what it should not."""


def _swap(part: str) -> str:
    call = b"peer\0" + _json.encode_basestring_ascii(part).encode()
    answer = host.control.send(channel.TOOL_CALL, call).decode()
    if not answer.startswith('"'):
        raise PeerError("it has ended")
    return _json.scanstring(answer, 1)[0]


def exchange(text: str) -> str:
    last = max(len(text) - 1, 0) // _PART_CHARS * _PART_CHARS
    for start in range(0, last, _PART_CHARS):
        _swap(_MORE + text[start : start + _PART_CHARS])
    part, parts, size = _swap(_LAST + text[last:]), [], 0
    while part.startswith(_MORE):
        parts.append(part[1:])
        size += _PART_CHARS
        if size > MESSAGE_MAX_CHARS:
            raise PeerError("it sent over 256 MiB at once")
        part = _swap("")
    return "".join([*parts, part[1:]])


def start_second() -> str:
    """The first run calls this once. It returns the second's first message."""
    return exchange("")
