"""A result as compact text for a language model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ._errors import OptionError

if TYPE_CHECKING:
    from ._result import Result

MIN_CHARS = 100
_MAX_LISTED = 20

_ENDINGS = {
    "timeout": "stopped at the time limit (timeout)",
    "cpu_limit": "stopped at the CPU time limit (cpu_time)",
    "memory_limit": "stopped at the memory limit (memory)",
    "output_limit": "stopped at the output limit (output)",
    "cancelled": "cancelled",
}
_TEXT_TYPES = ("text/markdown", "text/plain")
_ESCAPES = re.compile(r"\x1b\[[0-?]{0,32}[ -/]?[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def to_text(result: Result, max_chars: int) -> str:
    """Give an account of `result` in at most `max_chars` characters.

    The verdict comes first, so that no amount of output can push it out or imitate it. Short parts are kept
    whole, and long ones share the rest equally, each losing its middle.
    """
    if max_chars < MIN_CHARS:
        raise OptionError(f"max_chars must be at least {MIN_CHARS}, not {max_chars}")
    verdict = _verdict(result)
    parts = [(f"\n[{title}]\n", text) for title, raw in _parts(result) if (text := _clean(raw))]
    if not parts and result.status == "ok":
        verdict += " (no output)"
    room = max_chars - len(verdict) - sum(len(title) for title, _ in parts)
    shares = _share(max(room, 0), [len(text) for _, text in parts])
    body = "".join(title + shorten(text, share) for (title, text), share in zip(parts, shares, strict=True))
    return (verdict + body)[:max_chars]


def shorten(text: str, max_chars: int) -> str:
    """Keep the head and the tail of `text`, in whole lines where that loses little."""
    if len(text) <= max_chars:
        return text
    room = max_chars - len(_gap(len(text)))
    if room < 2:
        return text[: max_chars - 1] + "…" if max_chars else ""
    head, tail = text[: room // 2], text[-(room - room // 2) :]
    if (end := head.rfind("\n")) > len(head) // 2:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < len(tail) // 2:
        tail = tail[start + 1 :]
    return head + _gap(len(text) - len(head) - len(tail)) + tail


def size_text(count: int) -> str:
    """A number of bytes, as people write it."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"


def without_controls(text: str) -> str:
    """Drop escape sequences, and every control character but tabs and line ends."""
    return _ESCAPES.sub("", text)


def _gap(count: int) -> str:
    return f"\n[... {count} characters left out ...]\n"


def _share(room: int, lengths: list[int]) -> list[int]:
    shares = [0] * len(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        shares[index] = min(lengths[index], room // (len(lengths) - done))
        room -= shares[index]
    return shares


def _clean(text: str) -> str:
    """What a terminal would leave on show: no colour codes, and a progress bar's last state only."""
    text = without_controls(text).encode("utf-8", "replace").decode("utf-8")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text.rstrip().lstrip("\n")


def _verdict(result: Result) -> str:
    words = [_ENDINGS.get(result.status, result.status)]
    if result.status == "crashed" and result.signal:
        words.append(f"signal {result.signal}")
    elif result.status == "error" and result.exit_code is not None and result.error is None:
        words.append(f"exit code {result.exit_code}")
    if others := [name for name in result.limits_hit if f"({name})" not in words[0]]:
        words.append("limits met: " + ", ".join(others))
    if result.session_ended:
        words.append("the session has ended and its variables are lost")
    if result.truncated:
        words.append("some output or files were left out")
    return "status: " + "; ".join(words)


def _parts(result: Result) -> list[tuple[str, str]]:
    error = result.error
    trace = "" if error is None else error.traceback or f"{error.type}: {error.message}"
    shown = [output_text(bundle) for bundle in result.outputs]
    value = "" if result.value is None else _value(result.value)
    return [
        ("stdout", result.stdout),
        ("stderr", result.stderr.replace(trace, "") if trace else result.stderr),
        ("outputs", "\n".join(shown)),
        ("value", "" if shown[-1:] == [value] else value),
        ("error", trace),
        ("denied", _listing(f"{denial.kind} {denial.target}" for denial in result.denied)),
        ("files", _listing(f"{path} ({size_text(len(data))})" for path, data in result.files.items())),
    ]


def _value(value: object) -> str:
    try:
        return repr(value)
    except (ValueError, RecursionError):  # an integer with more digits than Python will print
        return f"<{type(value).__name__}, too large to show>"


def output_text(bundle: Mapping[str, object]) -> str:
    """One of a result's `outputs`, for a reader who is shown no pictures."""
    text = next((data for mime in _TEXT_TYPES if isinstance(data := bundle.get(mime), str)), "")
    pictures = [mime for mime in bundle if mime.startswith("image/")]
    if pictures or not text:
        return f"({', '.join(pictures or bundle)}) {text}".rstrip()
    return text


def _listing(items: Iterable[str]) -> str:
    lines = [item.replace("\n", "\\n").replace("\r", "\\r") for item in items]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"and {len(lines) - _MAX_LISTED} more"]
    return "\n".join(lines)
