"""Run a program as `python main.py` would, from its `__main__` to its exit."""

import _signal  # type: ignore[import-not-found]
import _thread
import builtins
import os
import sys
import time
from _frozen_importlib_external import SourceFileLoader

from . import _native, atexit, channel, folders, gc, stdio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from types import ModuleType
    from typing import Any, NoReturn, TypeVar

    _T = TypeVar("_T")
    # A generator of this type yields (function, arguments). `_native.drive` calls the function with none of
    # the agent's frames on the stack, and sends back (result, exception).
    Steps = Generator[tuple[Callable[..., Any], tuple[Any, ...]], tuple[Any, BaseException | None], _T]

DEFAULT_FILENAME = [b"main.py"]
_INTERRUPTED = -1
_FOLDER_GOES_ON_PATH = not getattr(sys.flags, "safe_path", False)
# Common types with no `__del__`. Skipping them avoids a failing `hasattr`, which is slow in a new cell.
_WITHOUT_FINALIZER = frozenset(map(type, ([], (), {}, set(), len, lambda: None, sys)))


def display(*objects: object) -> None:
    """Add each object to the result's `outputs`, in every format that it offers."""
    from . import host

    host.display(*objects)


def set_variables(request: channel.Record) -> None:
    os.environ.update(folders.rebase(each).partition("=")[::2] for each in channel.texts(request, "env"))
    time.tzset()


class Program:
    def __init__(self, first_main: "ModuleType") -> None:
        self._empty_globals = {**vars(first_main), "__doc__": None}
        self._pid = 0
        self.preloaded: frozenset[str] = frozenset()
        self.namespace: dict[str, Any] = {}
        self.exit_code = 0
        self._folder = folders.workspace

    def reset_main(self) -> None:
        """Freeze every existing object with `gc.freeze`, and make an empty `__main__` for main.py.

        A template does this once for all its cells. Call it again if a cell runs any code before its job.
        """
        vars(builtins)["display"] = display
        self.namespace = self._empty_globals
        self._name_program({"filename": DEFAULT_FILENAME})
        gc.freeze()
        main = sys.modules["__main__"] = type(sys)("__main__")
        self.namespace = vars(main)
        self.namespace.update(self._empty_globals)
        if "__annotations__" in self._empty_globals:
            self.namespace["__annotations__"] = {}

    def apply_request(self, request: channel.Record) -> None:
        """Set up the job's file name, variables, arguments, input and tools."""
        self._pid = channel.owner_pid = os.getpid()
        if "env" in request:
            set_variables(request)
        if "stdin_file" in request:
            stdio.notice_new_stdin()
        if "arg" in request or request.get("filename") != DEFAULT_FILENAME:
            self._name_program(request)
        if _FOLDER_GOES_ON_PATH:
            sys.path.insert(0, self._folder)
        if self.preloaded:
            from . import preload

            preload.unload_shadowed(sys.path[0], self.preloaded)
        if "tool" in request and "role" not in request:
            from . import host

            self.namespace.update(host.tools(channel.texts(request, "tool")))

    def _name_program(self, request: channel.Record) -> None:
        names, arguments = channel.texts(request, "filename"), channel.texts(request, "arg")
        if names:
            path = self.namespace["__file__"] = f"{folders.workspace}/{names[0]}"
            self.namespace["__loader__"] = SourceFileLoader("__main__", path)
            self._folder = path.rpartition("/")[0]
        else:
            self.namespace.pop("__file__", None)
            self.namespace["__loader__"] = builtins.__loader__
        sys.argv[:] = [*(names or ["-m" if "module" in request else ""]), *arguments]
        sys.orig_argv[1:] = [sys.argv[0], *channel.texts(request, "module"), *arguments]

    def run(self, request: channel.Record) -> "Steps[None]":
        is_call = "function" in request
        if is_call:
            from . import host

            host.name_as_module(self.namespace)
        error = yield from self.execute(request)
        if error is None and is_call:
            error = yield from host.call(self.namespace, request)
        if error is not None:
            yield from self.fail(error, is_call)
        if "matplotlib.pyplot" in sys.modules and os.getpid() == self._pid:
            from . import host

            yield host.show_figures, ()

    def execute(self, request: channel.Record) -> "Steps[BaseException | None]":
        if "code" not in request:
            run_module = __import__("runpy")._run_module_as_main
            return (yield run_module, (channel.texts(request, "module")[0],))[1]
        source, path = request["code"][0], self.namespace["__file__"]
        if 0 in source:
            code, error = yield compile, (source, path, "exec")
        else:
            code, error = yield _native.compile, (source, path)
        if error is None:
            error = (yield exec, (code, self.namespace))[1]
        return error

    def fail(self, error: BaseException, is_call: bool) -> "Steps[None]":
        from . import errors

        if isinstance(error, SystemExit):
            self.exit_code = errors.exit_code(error)
            if not is_call:
                return
        else:
            self.exit_code = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
        text, hook_exit = yield from errors.show(error)
        if hook_exit is not None:
            self.exit_code = errors.exit_code(hook_exit)
        if os.getpid() == self._pid:
            errors.report(error, text)

    def shut_down(self) -> "Steps[None]":
        """The steps of Python's own shutdown that a program can see, in their order."""
        if "threading" in sys.modules:
            yield getattr(sys.modules["threading"], "_shutdown", tuple), ()
        yield atexit._run_exitfuncs, ()
        flush_streams()

    def exit(self) -> "NoReturn":
        """Skip Python's teardown unless a finalizer or thread needs it: it takes longer than most runs."""
        if self.exit_code == _INTERRUPTED:
            _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
            os.kill(os.getpid(), _signal.SIGINT)
        if (
            os.getpid() == self._pid
            and not _needs_thread_shutdown()
            and self._run_finalizers()
            and flush_streams()
        ):
            _native.exit_fast(self.exit_code)
        raise SystemExit(self.exit_code)

    def _run_finalizers(self) -> bool:
        """If any object has a finalizer, drop the program's globals. Returns true if none is left to run."""
        if not has_pending_finalizers():
            return True
        # Collect first, as Python does. The next collection then finalizes a file before its buffer.
        gc.collect()
        self.namespace = {}
        sys.modules["__main__"] = type(sys)("__main__")
        gc.collect()
        return not has_pending_finalizers()


def _needs_thread_shutdown() -> bool:
    """Only Python's own shutdown handles daemon threads, or reports a program's broken threading.py."""
    return _thread._count() > 0 or (
        "threading" in sys.modules and not hasattr(sys.modules["threading"], "_shutdown")
    )


def has_pending_finalizers() -> bool:
    """Whether any of the program's objects has a `__del__`. Older objects are frozen, so not listed."""
    for kind in set(map(type, gc.get_objects())) - _WITHOUT_FINALIZER:  # noqa: SIM110 - fewer pages are touched
        if hasattr(kind, "__del__"):
            return True
    return False


def flush_streams() -> bool:
    flushed = True
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        stream = getattr(sys, name, None)
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            flushed = False
    return flushed
