"""What only a template does: get into a state that is safe and cheap to fork."""

import gc
import os
import sys

from . import channel, errors, program  # noqa: F401 - `errors` is loaded once for all cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .program import Steps

_REHEARSAL = channel.field(b"filename", *program.USUAL_NAME) + channel.field(
    b"code", b"x = [1 + 1, 'a']\nprint(x[0])\n"
)
# To take one apart, a cell would have to copy its pages.
_REHEARSED: list[object] = []


def prepare(
    job: program.Program, has_preloads: bool
) -> "Steps[tuple[list[tuple[int, bool]], Callable[[], None] | None]]":
    """Returns the arguments of `_native.serve`, and what each cell must call after it."""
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
    gc.freeze()
    return files, reseed


def rehearse(job: program.Program) -> "Steps[None]":
    """Go through a tiny job of our own, so that a real one finds the pages it writes already copied."""
    path, preloaded, job.preloaded = sys.path[:], job.preloaded, frozenset()
    source, sink = os.pipe()
    channel.send(channel.RUN, _REHEARSAL, sink)
    request = channel.parse(channel.receive(source)[1])
    os.close(source)
    os.close(sink)
    gc.freeze()
    job.adopt(request)
    yield from job.execute(request)
    _REHEARSED.append(sys.modules["__main__"])
    program.flush_streams()
    program.finalizers_wait()
    sys.path[:], job.preloaded = path, preloaded
