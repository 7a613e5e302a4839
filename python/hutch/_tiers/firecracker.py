"""`hutch setup firecracker`. Firecracker is a monitor of the microvm tier."""

from hutch._tiers import microvm
from hutch._tiers._vm import kernel


def setup(argv: list[str]) -> int:
    return microvm.setup(argv, kernel.FOR_FIRECRACKER)
