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
_REHEARSAL = {
    "filename": program.USUAL_NAME,
    "code": [b"def f(x):\n    return [x, 'a']\nfor y in f(0):\n    if y:\n        print(y)\n"],
}
_WARM_UP_MAX_S = 600
_THREAD_END_MAX_S = 1


def warm_up(names: list[str]) -> "dict[str, Any]":
    """Load these as warm modules, and return all that are loaded. If that fails, the template ends."""
    _signal.alarm(_WARM_UP_MAX_S)
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from . import warm

        loaded = warm.load(names)
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        os._exit(1)
    if "threading" in loaded:  # matplotlib has only just cancelled a timer
        for thread in loaded["threading"].enumerate()[1:]:
            thread.join(_THREAD_END_MAX_S)
    if was_enabled:
        gc.enable()
    _signal.alarm(0)
    return loaded


def prepare(
    job: program.Program, loaded: "dict[str, Any] | None", reseeders: "list[Callable[[], None]]"
) -> "Steps[list[tuple[int, bool]]]":
    """Returns the arguments for `_native.serve`, and adds what each cell must call after that.

    `loaded` is None if there is no module but the agent.
    """
    files: list[tuple[int, bool]] = []
    if loaded is not None:
        from . import preload

        files, reseed = preload.prepare_to_fork(loaded)
        reseeders.append(reseed)
    _native.fill_holes()
    job.renew()
    # The interpreter specialises code that has run a few times, which cells then need not write to.
    for _ in range(10):
        yield from rehearse(job)
    return files


def rehearse(job: program.Program) -> "Steps[None]":
    """Go through a tiny job of our own, so that a real one finds the pages it writes already copied."""
    path, preloaded, job.preloaded = sys.path[:], job.preloaded, frozenset()
    job.adopt(_REHEARSAL)
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    yield from job.execute(_REHEARSAL)
    program.flush_streams()
    program.finalizers_wait()
    sys.path[:], job.preloaded = path, preloaded
    job.renew()
