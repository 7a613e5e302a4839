"""A warm microVM against booting one. Without KVM it measures emulation, and says so."""

from collections.abc import Iterator

import hutch
from hutch._tiers import microvm

from ._tools import PYTHON, Row, median_ms


def open_box() -> hutch.Sandbox:
    return hutch.Sandbox(isolation="microvm", emulate=True, python=PYTHON, timeout=300)


def answer(box: hutch.Sandbox) -> hutch.Result:
    result = box.run("print(1+1)")
    if result.stdout != "2\n":
        raise RuntimeError(f"the run failed: {result}")
    return result


def boot_and_answer() -> None:
    with open_box() as box:
        answer(box)


def measure(quick: bool) -> Iterator[Row]:
    try:
        microvm.components()
    except hutch.UnavailableError:
        microvm.setup([])
    with open_box() as box:
        mode = "KVM" if "kvm" in answer(box).sandbox.layers else "emulated"
        warm_ms = median_ms(lambda: answer(box), 3 if quick else 50, pause_s=0.3)
    cold_ms = median_ms(boot_and_answer, 1 if quick else 5)
    yield Row(f"`print(1+1)` in a warm microVM ({mode})", warm_ms, "ms")
    yield Row("the same with a boot, its disks cached", cold_ms, "ms")
    yield Row("warm answers sooner by", cold_ms / warm_ms, "times", at_least=20)
