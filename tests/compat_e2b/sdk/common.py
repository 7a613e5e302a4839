"""What the checks share."""

import re
import time
from importlib.metadata import version
from pathlib import Path

PATIENCE_S = 60
IS_PINNED = version("e2b") == "2.31.0"


def examples(page):
    return re.findall(
        r"```python e2b\n(.*?)```", (Path(__file__).parents[3] / "docs" / page).read_text(), re.DOTALL
    )


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return outcome
