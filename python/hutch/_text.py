"""A result as compact text for a language model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from ._errors import OptionError

if TYPE_CHECKING:
    from ._result import Result

MIN_CHARS = 100
_MAX_LISTED = 20

# What each status calls its limit, and the options that can cause it. The first is the usual one.
_STOPS = {
    "timeout": ("time", ("timeout", "lifetime")),
    "cpu_limit": ("CPU time", ("cpu_time",)),
    "memory_limit": ("memory", ("memory", "total_memory")),
    "output_limit": ("output", ("output",)),
}
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_TEXT_TYPES = ("text/markdown", "text/plain")
_ESCAPES = re.compile(r"\x1b\[[0-?]{0,32}[ -/]?[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def to_text(
    result: Result, max_chars: int, advise: Callable[[list[str]], str] | None = None, note: str = ""
) -> str:
    """Summarise `result` in at most `max_chars` characters.

    The verdict comes first, so that no amount of output can push it out or imitate it. Short parts are kept
    whole, and long ones share the rest equally, each losing its middle. `advise` says how to raise the
    options that it is given, and `note` follows the verdict.
    """
    if max_chars < MIN_CHARS:
        raise OptionError(f"max_chars must be at least {MIN_CHARS}, not {max_chars}")
    verdict = _verdict(result, advise or _advise_caller)
    parts = [(f"\n[{title}]\n", text) for title, raw in _parts(result) if (text := clean(raw))]
    if not parts and result.status == "ok":
        verdict += " (no output)"
    verdict += f"\n{shorten(note, max_chars // 2)}" if note else ""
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


def parse_size(size: object) -> int:
    """The bytes in a size whose spelling the supervisor has checked."""
    text = size.decode() if isinstance(size, bytes) else str(size)
    found = re.match(r"\s*([\d.e+-]+)\s*([kmgt]?)", text.lower())
    assert found
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def parse_seconds(text: str) -> float:
    """The seconds in a duration as the supervisor writes it, with a unit, or the server, with none."""
    number = text.rstrip("dhmsu")
    return float(number) * _UNIT_SECONDS[text[len(number) :] or "s"]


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


def clean(text: str) -> str:
    """The text as a terminal would show it: no colour codes, and a progress bar's last state only."""
    text = without_controls(text).encode("utf-8", "replace").decode("utf-8")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text.rstrip().lstrip("\n")


def flag(option: str) -> str:
    """A limit's option, as the command line spells it."""
    return "--" + option.replace("_", "-")


def _advise_caller(options: list[str]) -> str:
    return (
        f"raise it with the option {options[0]}"
        if len(options) == 1
        else f"raise them with the options {', '.join(options)}"
    )


def limit_words(result: Result) -> list[str]:
    """How the run ended, and each limit that it met, with that limit's size."""
    sizes = {name: f" of {value}" for name, value in result.limit_values.items()}
    others = list(dict.fromkeys([*result.limits_hit, *sizes]))
    words = [result.status]

    def mention(name: str) -> str:
        if name in others:
            others.remove(name)
        return f"({name}){sizes.get(name, '')}"

    if result.status in _STOPS:
        noun, causes = _STOPS[result.status]
        cause = next((name for name in causes if name in others), causes[0])
        words = [f"stopped at the {noun} limit {mention(cause)}"]
    elif result.status == "crashed" and result.signal:
        words.append(f"signal {result.signal}")
    elif result.status == "error" and result.exit_code is not None and result.error is None:
        words.append(f"exit code {result.exit_code}")
    if "memory" in others:
        words.append(f"a process was killed at the memory limit {mention('memory')}")
    if others:
        words.append("limits met: " + ", ".join(name + sizes.get(name, "") for name in others))
    return words


def _verdict(result: Result, advise: Callable[[list[str]], str]) -> str:
    words = limit_words(result)
    if result.limit_values:
        words.append(advise(list(result.limit_values)))
    if result.session_ended:
        words.append("the session has ended and its variables are lost")
    if result.rolled_back:
        words.append("rolled back: variables and files are as they were before this code")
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
        ("denied", listing(f"{denial.kind} {denial.target}" for denial in result.denied)),
        ("files", listing(f"{path} ({size_text(len(data))})" for path, data in result.files.items())),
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


def listing(items: Iterable[str]) -> str:
    lines = [item.replace("\n", "\\n").replace("\r", "\\r") for item in items]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"and {len(lines) - _MAX_LISTED} more"]
    return "\n".join(lines)
