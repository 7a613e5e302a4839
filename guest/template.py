"""What only a template does: get into a state that is safe and cheap to fork."""

import _signal  # type: ignore[import-not-found]
import os
import sys

from . import _native, errors, gc, program  # noqa: F401 - `errors` is loaded once for all cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .program import Steps

# It takes the agent through a whole job, and the compiler through the commonest kinds of statement.
_REHEARSAL = b"def f(x):\n    return [x, 'a']\nfor y in f(0):\n    if y:\n        print(y)\n"
_WARM_UP_MAX_S = 600
_THREAD_END_MAX_S = 1


class Template:
    def __init__(self, job: program.Program) -> None:
        self._job = job
        self._handover: Any = None
        # The arguments for `_native.serve`, and what each cell must call when that returns.
        self.files: list[tuple[int, bool]] = []
        self.reseeders: list[Callable[[], None]] = []

    def take_preloads(self) -> None:
        from . import preload, seeds

        generators = seeds.find_generators(sys.modules)
        self.reseeders.append(lambda: seeds.reseed_preloads(generators, sys.modules))
        self.files = preload.prepare_to_fork(sys.modules)

    def warm_up(self, names: list[str]) -> None:
        """Load these as warm modules. If that fails, the template ends."""
        _signal.alarm(_WARM_UP_MAX_S)
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            from . import preload, warm

            loaded = warm.load(names, self.reseeders)
        except BaseException:
            sys.__excepthook__(*sys.exc_info())
            os._exit(1)
        if "threading" in loaded:  # matplotlib has only just cancelled a timer
            for thread in loaded["threading"].enumerate()[1:]:
                thread.join(_THREAD_END_MAX_S)
        self.files = preload.prepare_to_fork(loaded)
        self._handover = warm.handover
        self._handover.install()
        if was_enabled:
            gc.enable()
        _signal.alarm(0)

    def prepare(self) -> "Steps[None]":
        _native.fill_holes()
        self._job.renew()
        # The interpreter specialises code that has run a few times, which cells then need not write to.
        for _ in range(10):
            yield from self.rehearse()

    def rehearse(self) -> "Steps[None]":
        """Go through a tiny job of our own, so that a real one finds the pages it writes already copied."""
        job, handover = self._job, self._handover
        request = {
            "filename": program.USUAL_NAME,
            "code": [(handover.REHEARSAL if handover else b"") + _REHEARSAL],
        }
        path, preloaded, job.preloaded = sys.path[:], job.preloaded, frozenset()
        job.adopt(request)
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        yield from job.execute(request)
        program.flush_streams()
        program.finalizers_wait()
        sys.path[:], job.preloaded = path, preloaded
        if handover:
            handover.undo_rehearsal()
        job.renew()
