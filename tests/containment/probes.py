"""Running one probe inside a sandbox and, as its control, outside."""

import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager

from support import wait_until

REACHED, REFUSED = "reached", "refused"

# Any exception but these is reported by name, so that a mistake in a probe cannot pass for a refusal.
_FRAME = """\
import os, sys
{names}
try:
{probe}
except (OSError, AssertionError):
    print("refused")
except Exception as error:
    print(type(error).__name__)
else:
    print("reached")
"""


def program(code, **names):
    """`code`, with `names` defined, and `tmp` as its folder for temporary files."""
    return "import os, sys, time\n" + _assignments(names) + "\n" + textwrap.dedent(code)


def _assignments(names):
    lines = [f"{name} = {value!r}" for name, value in names.items()]
    return "\n".join(["tmp = os.environ.get('TMPDIR', '/tmp')", *lines])


def attempt(probe, **names):
    """A program that prints "reached" if `probe` runs to its end, and "refused" if it is stopped."""
    return _FRAME.format(names=_assignments(names), probe=textwrap.indent(textwrap.dedent(probe), "    "))


def said(result):
    """What a guest printed, or else how it ended."""
    if result.ok:
        return result.stdout.strip()
    return result.error.type if result.error else result.status


def inside(box, code, **options):
    return said(box.run(code, **options))


def outside(code, **keywords):
    keywords = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120, **keywords}
    done = subprocess.run([sys.executable, "-I", "-S", "-c", code], check=False, **keywords)
    return done.stdout.strip() if done.returncode == 0 else f"exit {done.returncode}: {done.stderr}"


@contextmanager
def running(box, code, tier, **options):
    """Runs `code`, and keeps its guest alive for the block. Fails if `code` does."""
    holding, printed = threading.Event(), []

    def on_output(_, text):
        printed.append(text)
        if "holding\n" in "".join(printed):
            holding.set()

    hold = f"\nprint('holding', flush=True)\nimport time\ntime.sleep({60 * tier.patience})\n"
    job = box.submit(code + hold, timeout=120 * tier.patience, on_output=on_output, **options)
    try:
        wait_until(lambda: holding.is_set() or job.done(), 60 * tier.patience)
        assert holding.is_set(), job.result()
        yield
        assert not job.done(), job.result()
    finally:
        job.cancel()
        job.result()
