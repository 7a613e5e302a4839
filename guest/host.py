"""What a guest sends to its host: values, displays and tool calls."""

import _thread
import builtins
import os
import sys

from . import _native, channel, folders, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .program import Steps


class ToolError(Exception):
    """A host tool raised, or was refused."""

    __module__ = "builtins"


def is_reachable() -> bool:
    """False in a process that the program has forked."""
    return os.getpid() == channel.owner_pid


class _ControlSocket:
    """Sends messages, so that neither another thread nor an interrupt can cut into one or its answer."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()
        self.sending_thread: int | None = None
        self.interrupted = False
        self._at_start: tuple[str, dict[bytes, bytes]] = "", {}

    def send(self, kind: int, body: bytes) -> bytes:
        """Returns the answer, if the message has one."""
        if not is_reachable():
            raise RuntimeError("only the guest's first process can reach the host")
        with self._lock:
            self.sending_thread = _thread.get_ident()
            try:
                channel.send(kind, body)
                answer = channel.receive()[1] if kind == channel.TOOL_CALL else b""
            finally:
                self.sending_thread = None
            if self.interrupted:
                self.interrupted = False
                raise KeyboardInterrupt
        return answer

    def finish_snippet(self, kind: int, body: bytes) -> channel.Record:
        """Send the message that ends a snippet, and wait for the next. Other threads must wait too."""
        with self._lock:
            channel.send(kind, body)
            return self._next_snippet()

    def first_snippet(self) -> channel.Record:
        self._at_start = sys.executable, os.environb.copy()
        return self._next_snippet()

    def _next_snippet(self) -> channel.Record:
        while True:
            kind, body = channel.receive()
            if kind == channel.GUEST_START_SERVICE:
                _start_service(*self._at_start)
            elif kind == channel.GUEST_SAVE:
                _save()
            elif kind == channel.SESSION:
                self._take_over(channel.parse(body))
            else:
                return channel.parse(body)

    def _take_over(self, request: channel.Record) -> None:
        """In a session that has started from a checkpoint: apply its own options."""
        from . import checkpoint, program

        if "env" in request:
            program.set_variables(request)
            self._at_start[1].update(each.partition(b"=")[::2] for each in request["env"])
        names = [name for name in channel.texts(request, "tool") if name.isidentifier()]
        added = tools(names) if names else {}
        namespace = vars(sys.modules["__main__"])
        namespace.update({name: tool for name, tool in added.items() if name not in namespace})
        if request.get("reseed") == [b"true"]:
            checkpoint.reseed()


def _save() -> None:
    _native.receive_parts()
    details = channel.parse(channel.receive()[1])
    try:
        from . import checkpoint
    except (ImportError, OSError, MemoryError):
        _native.save(b"an interpreter that has no descriptors or memory to spare", b"", [], False, False)
    else:
        checkpoint.save(details)


def _start_service(python: str, variables: dict[bytes, bytes]) -> None:
    """If this fails, the supervisor sees the socket close. The service's first process exits at once."""
    if (socket := _native.receive_socket(channel.GUEST_CONTROL_FD)) < 0:
        return
    script = f"{os.path.dirname(__file__)}/service/start.py"
    try:
        streams = [(os.POSIX_SPAWN_DUP2, socket, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_RDWR, 0)]
        arguments = [python, "-IS", script, folders.workspace, folders.temporary]
        os.waitpid(os.posix_spawn(python, arguments, variables, file_actions=streams), 0)
    except OSError:
        pass
    finally:
        os.close(socket)


control = _ControlSocket()
is_structured = False  # the option of the snippet that is running


def _show(bundle: object) -> None:
    control.send(channel.DISPLAY, values.encode(bundle))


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
    """The class for a tool's error. Both `except KeyError` and `except ToolError` catch a KeyError."""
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
        reply = values.decode(control.send(channel.TOOL_CALL, request))
        if "value" in reply:
            return reply["value"]
        raise _error_class(reply["type"])(reply["message"])

    tool.__name__ = tool.__qualname__ = name
    return tool


def tools(names: list[str]) -> dict[str, object]:
    return {"ToolError": ToolError, **{name: _tool(name) for name in names}}


def name_as_module(namespace: "dict[str, Any]") -> None:
    """For `call`: name the program as if imported, so that its `if __name__ == "__main__"` is skipped."""
    name = namespace["__name__"] = os.path.basename(namespace["__file__"]).removesuffix(".py").strip("_")
    sys.modules.setdefault(name, sys.modules["__main__"])


def _needs_instance(owner: object, name: str, argument_count: int) -> bool:
    """Whether this is an instance method. Some classes only group plain functions, which take no `self`."""
    if not isinstance(owner, type):
        return False
    member: Any = next((vars(each)[name] for each in owner.__mro__ if name in vars(each)), None)
    if isinstance(member, (staticmethod, classmethod)):
        return False
    while hasattr(member, "__wrapped__"):
        member = member.__wrapped__
    if not isinstance(member, type(_find)):
        return False
    code = member.__code__
    required = code.co_argcount - len(member.__defaults__ or ())
    return code.co_varnames[: code.co_argcount][:1] == ("self",) or required == argument_count + 1


def _find(namespace: "dict[str, Any]", name: str, argument_count: int) -> "Any":
    first, *rest = name.split(".")
    if first not in namespace:
        raise NameError(f"the program defines no {first!r}")
    found = namespace[first]
    for attribute in rest:
        found = getattr(found() if _needs_instance(found, attribute, argument_count) else found, attribute)
    return found


def _send_value(value: object) -> None:
    control.send(channel.VALUE, values.encode(value, values.RICH))


def call(namespace: "dict[str, Any]", request: channel.Record) -> "Steps[BaseException | None]":
    args, kwargs = values.decode(request.get("arguments", [b"[[],{}]"])[0])
    value, error = yield _find, (namespace, channel.texts(request, "function")[0], len(args) + len(kwargs))
    if error is None:
        value, error = yield lambda function: function(*args, **kwargs), (value,)
    if error is None and type(value).__name__ == "coroutine":
        value, error = yield __import__("asyncio").run, (value,)
    if error is None:
        error = (yield _send_value, (value,))[1]
    return error
