"""What only a template does: get into a state that is safe and cheap to fork."""

import _signal  # type: ignore[import-not-found]
import sys

from . import errors, program  # noqa: F401 - `errors` is loaded once for all cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .program import Steps

_REHEARSAL = {"filename": program.USUAL_NAME, "code": [b"x = [1 + 1, 'a']\nprint(x[0])\n"]}


def prepare(
    job: program.Program, has_preloads: bool
) -> "Steps[tuple[Callable[[], None] | None, list[tuple[int, bool]]]]":
    """Returns what each cell must call after `_native.serve`, and the arguments for that."""
    job.renew()
    # The interpreter specialises code that has run a few times, which cells then need not write to.
    for _ in range(10):
        yield from rehearse(job)
    files: list[tuple[int, bool]] = []
    reseed: Callable[[], None] | None = None
    if has_preloads:
        from . import exercises, preload

        exercises.do_all()
        files, generators = preload.prepare_to_fork()
        reseed = lambda: preload.reseed(generators)  # noqa: E731
    program.flush_streams()
    job.renew()
    return reseed, files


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
