"""Special cases: facts about particular modules that the recorder cannot observe."""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Any module may use these as it loads without importing them, by calling another module's functions.
USED_WITHOUT_IMPORT = ("builtins", "sys", "os", "posixpath", "time", "io", "codecs", "_frozen_importlib")

# Native code reads variables with these prefixes through the C library, where the recorder cannot see it.
NATIVE_VARIABLES = ("NPY_", "NUMPY_", "OMP_", "KMP_", "OPENBLAS_", "MKL_", "SCIPY_", "ARROW_", "OPENSSL_")

# Their fork hooks only clear away other threads and held locks, of which a template has none.
NEED_NO_FORK_HOOKS = (
    "threading",
    "logging",
    "concurrent.futures.thread",
    "asyncio.events",
    "asyncio.unix_events",
)

# Dictionaries and lists that other modules add to as they load.
REGISTRIES: "dict[str, Callable[[Any], list[Any]]]" = {
    "sys": lambda module: [module.meta_path, module.path_hooks],
    "copyreg": lambda module: [module.dispatch_table],
    "threading": lambda module: [module._threading_atexits],
    "matplotlib.cm": lambda module: [module._colormaps._cmaps],
    "PIL.Image": lambda module: [
        getattr(module, name) for name in ("ID", "OPEN", "MIME", "SAVE", "SAVE_ALL", "EXTENSION")
    ],
}


def _lacks(*paths: str) -> "Callable[[], bool]":
    return lambda: not any(os.path.lexists(os.path.expanduser(path)) for path in paths)


def _has_default_style() -> bool:
    matplotlib = sys.modules.get("matplotlib")
    if matplotlib is None:
        return True
    now, first = (dict(dict.items(settings)) for settings in (matplotlib.rcParams, matplotlib.rcParamsOrig))
    return all(value == first.get(key) for key, value in now.items() if not key.startswith("backend"))


def _has_no_backend_to_check() -> bool:
    """As pyplot loads, it drops a backend that needs a screen, unless `matplotlib.use` chose it."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", {})
    return not (dict.get(settings, "backend_fallback") and isinstance(dict.get(settings, "backend"), str))


# What must hold for a module to be revealed, if it reads files or settings as it loads.
CONDITIONS: "dict[str, Callable[[], bool]]" = {
    "matplotlib": _lacks("matplotlibrc", "~/.config/matplotlib/matplotlibrc"),
    "matplotlib.style": _lacks("~/.config/matplotlib/stylelib"),
    "matplotlib.font_manager": _lacks("~/.fonts", "~/.local/share/fonts"),
    "matplotlib.pyplot": _has_no_backend_to_check,
    "seaborn": _has_default_style,
}


def _restart_clock(logging: "Any") -> None:
    logging._startTime = time.time() if isinstance(logging._startTime, float) else time.time_ns()


def _renew_threads(threading: "Any") -> None:
    threading._main_thread._set_native_id()
    threading._counter = threading._count(1).__next__  # matplotlib uses up a number as it lists the fonts


def _renew_process(process: "Any") -> None:
    process.current_process().authkey = os.urandom(32)
    try:
        process.ORIGINAL_DIR = os.getcwd()
    except OSError:
        process.ORIGINAL_DIR = None


def _alias_main(multiprocessing: "Any") -> None:
    if "__main__" in sys.modules:
        sys.modules["__mp_main__"] = sys.modules["__main__"]


def _make_folders(matplotlib: "Any") -> None:
    for folder in (matplotlib.get_configdir(), matplotlib.get_cachedir()):
        try:  # noqa: SIM105 - contextlib is not loaded
            os.makedirs(folder, exist_ok=True)
        except OSError:
            pass  # the disk is full


_LEFT_BY_BACKEND_CHECK = {"requested_backend", "available_backends"}


def _skip_backend_check(pyplot: "Any") -> None:
    if not pyplot.rcParams["backend_fallback"]:
        for name in _LEFT_BY_BACKEND_CHECK:
            vars(pyplot).pop(name, None)


# Called as a module is revealed, to update what it saved at import: the time, the folder and so on.
REFRESHERS: "dict[str, Callable[[Any], None]]" = {
    "logging": _restart_clock,
    "threading": _renew_threads,
    "multiprocessing.process": _renew_process,
    "multiprocessing": _alias_main,
    "matplotlib": _make_folders,
    "matplotlib.pyplot": _skip_backend_check,
}
_SET_BY_REFRESHERS = {"_startTime", "_counter", "ORIGINAL_DIR"} | _LEFT_BY_BACKEND_CHECK
_SET_BY_THREADING_AT_FORK = {"_active_limbo_lock", "_shutdown_locks", "_shutdown_locks_lock"}
_SET_BY_PYPLOT_AT_FIRST_FIGURE = {"_REPL_DISPLAYHOOK"}
# Globals that the modules change themselves. A change to one is not a patch by the program.
OWN_GLOBALS = _SET_BY_REFRESHERS | _SET_BY_THREADING_AT_FORK | _SET_BY_PYPLOT_AT_FIRST_FIGURE
