"""Lets a program ask for more than hutch allows it, as test harnesses do before they start.

`resource.setrlimit` then grants what it can, and `getrlimit` tells the truth. The kernel enforces the limits.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Those that hutch lowers, and that a program raises only to have room. See src/confine/rlimits.c.
_CAPPED = ("RLIMIT_NOFILE", "RLIMIT_NPROC", "RLIMIT_FSIZE", "RLIMIT_CORE", "RLIMIT_MEMLOCK")


def adjust(resource: "Any") -> None:
    get, set_exactly = resource.getrlimit, resource.setrlimit
    kinds = {getattr(resource, name) for name in _CAPPED}

    def setrlimit(kind: int, limits: "tuple[int, int]", /) -> None:
        most = get(kind)[1]
        try:
            set_exactly(kind, limits)
        except ValueError:
            # Linux compares them as unsigned numbers, so RLIM_INFINITY is the largest.
            soft, hard = (each % 2**64 for each in limits)
            if kind not in kinds or soft > hard or hard <= most % 2**64:
                raise
            set_exactly(kind, (min(soft, most), most))
        if get(kind)[1] != most:
            kinds.discard(kind)  # the program has lowered it, and expects that to hold

    setrlimit.__doc__, setrlimit.__module__, setrlimit.__qualname__ = (
        set_exactly.__doc__,
        "resource",
        "setrlimit",
    )
    resource.setrlimit = setrlimit
