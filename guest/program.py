"""Run a program as `python main.py` would, from its `__main__` to its exit."""

import _signal  # type: ignore[import-not-found]
import _thread
import builtins
import os
import sys
import time
from _frozen_importlib_external import SourceFileLoader

from . import _native, atexit, channel, gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from types import ModuleType
    from typing import Any, NoReturn, TypeVar

    _T = TypeVar("_T")
    # To yield (function, arguments) is to call it with none of our frames on the stack. The answer is
    # (result, exception).
    Steps = Generator[tuple[Callable[..., Any], tuple[Any, ...]], tuple[Any, BaseException | None], _T]

WORKSPACE = "/workspace"
USUAL_NAME = [b"main.py"]
_INTERRUPTED = -1
_SEES_OWN_FOLDER = not getattr(sys.flags, "safe_path", False)
# Asking a type for a finalizer that it lacks raises an exception inside, which is slow in a new cell.
_WITHOUT_FINALIZER = frozenset(map(type, ([], (), {}, set(), len, lambda: None, sys)))


def display(*objects: object) -> None:
    """Add each object to the result's `outputs`, in every format that it offers."""
    from . import host

    host.display(*objects)


def set_variables(request: channel.Record) -> None:
    os.environ.update(variable.partition("=")[::2] for variable in channel.texts(request, "env"))
    time.tzset()


class Program:
    def __init__(self, first_main: "ModuleType") -> None:
        self._blank = {**vars(first_main), "__doc__": None}
        self._pid = 0
        self.preloaded: frozenset[str] = frozenset()
        self.namespace: dict[str, Any] = {}
        self.exit_code = 0
        self._folder = WORKSPACE

    def renew(self) -> None:
        """Put all that exists out of the collector's sight, and make a `__main__` named as most jobs' are.

        A template does this once for all its cells. Call it again after any other work before the job.
        """
        vars(builtins)["display"] = display
        self.namespace = self._blank
        self._name_program({"filename": USUAL_NAME})
        gc.freeze()
        main = sys.modules["__main__"] = type(sys)("__main__")
        self.namespace = vars(main)
        self.namespace.update(self._blank)
        if "__annotations__" in self._blank:
            self.namespace["__annotations__"] = {}

    def adopt(self, request: channel.Record) -> None:
        """Take on a job's name, variables, arguments and tools."""
        self._pid = channel.owner_pid = os.getpid()
        if "env" in request:
            set_variables(request)
        if "arg" in request or request.get("filename") != USUAL_NAME:
            self._name_program(request)
        if _SEES_OWN_FOLDER:
            sys.path.insert(0, self._folder)
        if self.preloaded:
            from . import preload

            preload.yield_to(sys.path[0], self.preloaded)
        if "tool" in request:
            from . import host

            self.namespace.update(host.tools(channel.texts(request, "tool")))

    def _name_program(self, request: channel.Record) -> None:
        names, arguments = channel.texts(request, "filename"), channel.texts(request, "arg")
        if names:
            path = self.namespace["__file__"] = f"{WORKSPACE}/{names[0]}"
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

            host.become_module(self.namespace)
        error = yield from self.execute(request)
        if error is None and is_call:
            error = yield from host.call(self.namespace, request)
        if error is not None:
            yield from self._fail(error, is_call)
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

    def _fail(self, error: BaseException, is_call: bool) -> "Steps[None]":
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

    def leave(self) -> "NoReturn":
        """Exit at once if no finalizer could tell; a full teardown takes longer than most runs."""
        if self.exit_code == _INTERRUPTED:
            _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
            os.kill(os.getpid(), _signal.SIGINT)
        if os.getpid() == self._pid and not _needs_thread_shutdown() and self._release() and flush_streams():
            _native.leave(self.exit_code)
        raise SystemExit(self.exit_code)

    def _release(self) -> bool:
        """Let go of the program's objects if any has a finalizer. Returns true if none such is left."""
        if not finalizers_wait():
            return True
        # Python collects once before it lets go, which puts a file ahead of its buffer in the next.
        gc.collect()
        self.namespace = {}
        sys.modules["__main__"] = type(sys)("__main__")
        gc.collect()
        return not finalizers_wait()


def _needs_thread_shutdown() -> bool:
    """Python's own shutdown deals with daemon threads, and complains of a program's own threading.py."""
    return _thread._count() > 0 or (
        "threading" in sys.modules and not hasattr(sys.modules["threading"], "_shutdown")
    )


def finalizers_wait() -> bool:
    """All that was made before the job is frozen, and so is not looked at."""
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
