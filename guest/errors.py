"""An uncaught exception: printed as Python prints it, and described for the result."""

import _io
import sys

from . import builtin_module, channel, folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .program import Steps

NO_MESSAGE = "<str() failed>"
_MESSAGE_MAX_CHARS = 8_000
_TRACEBACK_MAX_CHARS = 30_000


def exit_code(leaving: SystemExit) -> int:
    if leaving.code is None or isinstance(leaving.code, int):
        return (leaving.code or 0) & 0xFF
    print_error(f"{_text_of(leaving.code)}\n")
    return 1


def print_error(text: str) -> None:
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except Exception:
        pass  # as Python does, when the program has closed or replaced the stream


def _drop_our_frames(error: BaseException) -> None:
    """Remove the agent's frames, which appear when a tool or `display` raised, or on an interrupt."""
    first = previous = None
    entry = error.__traceback__
    while entry is not None:
        if str(entry.tb_frame.f_globals.get("__package__")).partition(".")[0] != __package__:
            if previous is None:
                first = entry
            else:
                previous.tb_next = entry
            previous = entry
        entry = entry.tb_next
    if previous is not None:
        previous.tb_next = None
    error.__traceback__ = first


def _format(error: BaseException) -> "Steps[str]":
    stderr, captured = getattr(sys, "stderr", None), _io.StringIO()
    sys.stderr = captured
    yield sys.__excepthook__, (type(error), error, error.__traceback__)
    sys.stderr = stderr
    return captured.getvalue()


def _import_hint(error: BaseException) -> str:
    """Advice for a missing module. It names no package: on PyPI that name may be an unrelated one."""
    name = error.name if type(error) is ModuleNotFoundError else None
    if not isinstance(name, str) or not name.isidentifier() or name in sys.stdlib_module_names:
        return ""
    from . import user_site

    if user_site.host_tool:
        return f"hutch: install the package that provides {name!r} with `%pip install PACKAGE`.\n"
    if sys.platform == "emscripten":  # the advice would mislead under wasm, which cannot load native wheels
        return ""
    return (
        f"hutch: a guest cannot install packages. Add the one that provides {name!r} with "
        "`hutch image build NAME PACKAGE...`, and run with that image.\n"
    )


def _folder_hint(error: BaseException) -> str:
    """Advice for a program that names a folder which only the other tiers give it."""
    path = error.filename if folders.are_private and isinstance(error, OSError) else None
    if not isinstance(path, str) or path.startswith(folders.prefix.rpartition("/")[0]):
        return ""
    if not path.startswith(("/tmp/", "/var/tmp/", "/dev/shm/", channel.GUEST_WORKSPACE)):
        return ""
    return "hutch: this sandbox has no /tmp or /workspace. Use a relative path, or tempfile.gettempdir().\n"


def show(error: BaseException, is_quiet: bool = False) -> "Steps[tuple[str, SystemExit | None]]":
    """Give the error to `sys.excepthook`. Returns its traceback, and any exit that the hook asks for.

    With `is_quiet` the default hook prints nothing, so the traceback that is returned has the hints.
    """
    _drop_our_frames(error)
    text = yield from _format(error)
    hook = getattr(sys, "excepthook", sys.__excepthook__)
    if isinstance(error, SystemExit):
        return text, None
    if hook is sys.__excepthook__:
        with_hints = text + _import_hint(error) + _folder_hint(error)
        if is_quiet:
            return with_hints, None
        print_error(with_hints)
        return text, None
    failure = (yield hook, (type(error), error, error.__traceback__))[1]
    if failure is None or isinstance(failure, SystemExit):
        return text, failure
    failure_text = yield from _format(failure)
    print_error(f"Error in sys.excepthook:\n{failure_text}\nOriginal exception was:\n{text}")
    return text, None


def _text_of(thing: object) -> str:
    try:
        return str(thing)
    except Exception:
        return NO_MESSAGE


def _field(name: bytes, text: str, max_chars: int) -> bytes:
    if len(text) > max_chars:
        text = f"{text[: max_chars // 2]}\n[...]\n{text[-max_chars // 2 :]}"
    return channel.field(name, text.encode("utf-8", "backslashreplace"))


def _limit_met(error: BaseException) -> int | None:
    """The limit that caused this error, if any. The supervisor samples usage, so it can miss a peak."""
    errno = builtin_module("errno")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, *[errno.EFBIG] * folders.are_private):
        return channel.LIMIT_DISK
    if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
        return channel.LIMIT_PROCESSES
    return None


def report(error: BaseException, text: str, message: str | None = None) -> None:
    record = (
        _field(b"type", type(error).__name__, 200)
        + _field(b"message", _text_of(error) if message is None else message, _MESSAGE_MAX_CHARS)
        + _field(b"traceback", text, _TRACEBACK_MAX_CHARS)
    )
    limit = _limit_met(error)
    try:
        channel.send(channel.EXCEPTION, record)
        if limit is not None:
            channel.send(channel.GUEST_MET, bytes([limit]))
    except OSError:
        pass  # the program closed the socket; the exit code still shows that it failed
