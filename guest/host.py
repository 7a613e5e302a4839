"""What a guest hands to its host: values, displays and tool calls."""

import _thread
import builtins
import os
import sys

from . import channel, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .program import Steps


class ToolError(Exception):
    """A host tool raised, or was refused."""

    __module__ = "builtins"


def is_reachable() -> bool:
    return os.getpid() == channel.owner_pid


class _Conversation:
    """Keeps each exchange whole: against other threads, and against a session's interrupt."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()
        self.speaker: int | None = None
        self.interrupted = False

    def say(self, kind: int, body: bytes) -> bytes:
        """Returns the answer, if the message has one."""
        if not is_reachable():
            raise RuntimeError("only the guest's first process can reach the host")
        with self._lock:
            self.speaker = _thread.get_ident()
            try:
                channel.send(kind, body)
                answer = channel.receive()[1] if kind == channel.TOOL_CALL else b""
            finally:
                self.speaker = None
            if self.interrupted:
                self.interrupted = False
                raise KeyboardInterrupt
        return answer

    def finish_snippet(self, kind: int, body: bytes) -> channel.Record:
        """Send a snippet's last word, and wait for the next snippet. Other threads must wait too."""
        with self._lock:
            channel.send(kind, body)
            return channel.parse(channel.receive()[1])


conversation = _Conversation()


def _show(bundle: object) -> None:
    conversation.say(channel.DISPLAY, values.encode(bundle))


def display(*objects: object) -> None:
    from .display import bundle

    for thing in objects:
        _show(bundle(thing))


def show_figures() -> None:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if helpers and helpers.Gcf.figs:
        from .display import figures

        for bundle in figures():
            _show(bundle)


def _error_class(name: str) -> type[Exception]:
    """So that both `except KeyError` and `except ToolError` catch a tool's KeyError."""
    if name == "ToolError":
        return ToolError
    known = getattr(builtins, name, None)
    if isinstance(known, type) and issubclass(known, Exception) and not issubclass(known, UnicodeError):
        try:
            both: type[Exception] = type(name, (ToolError, known), {"__module__": "builtins"})
            both("")
        except TypeError:
            pass
        else:
            return both
    return type(name, (ToolError,), {"__module__": "builtins"})


def _tool(name: str) -> "Callable[..., Any]":
    def tool(*args: object, **kwargs: object) -> "Any":
        request = b"%b\0%b" % (name.encode(), values.encode([args, kwargs]))
        reply = values.decode(conversation.say(channel.TOOL_CALL, request))
        if "value" in reply:
            return reply["value"]
        raise _error_class(reply["type"])(reply["message"])

    tool.__name__ = tool.__qualname__ = name
    return tool


def tools(names: list[str]) -> dict[str, object]:
    return {"ToolError": ToolError, **{name: _tool(name) for name in names}}


def become_module(namespace: "dict[str, Any]") -> None:
    """A plug-in is imported rather than run, so its `if __name__ == "__main__"` block stays out."""
    name = namespace["__name__"] = os.path.basename(namespace["__file__"]).removesuffix(".py").strip("_")
    sys.modules.setdefault(name, sys.modules["__main__"])


def _find(namespace: "dict[str, Any]", name: str) -> "Any":
    first, *rest = name.split(".")
    if first not in namespace:
        raise NameError(f"the program defines no {first!r}")
    found = namespace[first]
    for attribute in rest:
        found = getattr(found, attribute)
    return found


def _send_value(value: object) -> None:
    conversation.say(channel.VALUE, values.encode(value))


def call(namespace: "dict[str, Any]", request: channel.Record) -> "Steps[BaseException | None]":
    args, kwargs = values.decode(request.get("arguments", [b"[[],{}]"])[0])
    value, error = yield _find, (namespace, channel.texts(request, "function")[0])
    if error is None:
        value, error = yield lambda function: function(*args, **kwargs), (value,)
    if error is None and type(value).__name__ == "coroutine":
        value, error = yield __import__("asyncio").run, (value,)
    if error is None:
        error = (yield _send_value, (value,))[1]
    return error
