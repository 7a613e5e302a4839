"""Prepares a template, the interpreter that cells are forked from, so that forking is safe and cheap."""

import _signal  # type: ignore[import-not-found]
import os
import sys

from . import _native, errors, folders, gc, program  # noqa: F401 - `errors` is loaded once for all cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .program import Steps

# A dummy job's program. It has the most common kinds of statement, to exercise the compiler.
_DUMMY_PROGRAM = b"def f(x):\n    return [x, 'a']\nfor y in f(0):\n    if y:\n        print(y)\n"
_WARM_UP_MAX_S = 600
_THREAD_END_MAX_S = 1


class Template:
    def __init__(self, job: program.Program) -> None:
        self._job = job
        self._reveal: Any = None
        # The open files to pass to `_native.serve`, and the functions that each new cell must call.
        self.files: list[tuple[int, bool]] = []
        self.reseeders: list[Callable[[], None]] = [folders.settle_in] if folders.are_private else []

    def prepare_preloads(self) -> None:
        from . import preload, seeds

        generators = seeds.find_generators(sys.modules)
        self.reseeders.append(lambda: seeds.reseed_preloads(generators, sys.modules))
        self.files = preload.prepare_to_fork(sys.modules)

    def load_warm_modules(self, names: list[str]) -> None:
        """Import and hide these modules; see the package `warm`. If that fails, the template exits."""
        _signal.alarm(_WARM_UP_MAX_S)
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            from . import preload, warm

            _load_grading()
            loaded = warm.load(names, self.reseeders)
        except BaseException:
            sys.__excepthook__(*sys.exc_info())
            os._exit(1)
        if "threading" in loaded:  # matplotlib's timer thread was cancelled, but may not have ended yet
            for thread in loaded["threading"].enumerate()[1:]:
                thread.join(_THREAD_END_MAX_S)
        self.files = preload.prepare_to_fork(loaded)
        self._reveal = warm.reveal
        self._reveal.install()
        if was_enabled:
            gc.enable()
        _signal.alarm(0)

    def prepare(self) -> "Steps[None]":
        _native.fill_holes()
        self._job.reset_main()
        # CPython rewrites bytecode after it has run a few times. Do that here, not in every cell.
        for _ in range(10):
            yield from self.run_dummy_job()

    def run_dummy_job(self) -> "Steps[None]":
        """Run a tiny job, so that the copy-on-write faults happen now and not during the real job."""
        job, reveal = self._job, self._reveal
        request = {
            "filename": program.DEFAULT_FILENAME,
            "code": [(reveal.DUMMY_IMPORT if reveal else b"") + _DUMMY_PROGRAM],
        }
        path, preloaded, job.preloaded = sys.path[:], job.preloaded, frozenset()
        job.apply_request(request)
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        yield from job.execute(request)
        program.flush_streams()
        program.has_pending_finalizers()
        sys.path[:], job.preloaded = path, preloaded
        if reveal:
            reveal.undo_dummy_import()
        job.reset_main()


def _load_grading() -> None:
    """Once for all cells. The native modules that it imports must not show in `sys.modules`."""
    before = set(sys.modules)
    from . import grading  # noqa: F401

    for name in sys.modules.keys() - before:
        del sys.modules[name]
