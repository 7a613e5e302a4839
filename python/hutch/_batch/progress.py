"""A batch's counts, as a bar on a terminal and as a closing summary."""

import collections
import json
import math
import sys
import time
from collections.abc import Mapping
from typing import Any

_BAR_CELLS = 24
_REDRAW_S = 0.1
_USUAL_K = (1, 5, 10, 100, 1000)


def pass_at(k: int, samples: int, passed: int) -> float:
    """The chance that at least one of k samples passes, by the estimator of Chen et al. (2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


class Progress:
    def __init__(self, show_bar: bool) -> None:
        self.statuses: collections.Counter[str] = collections.Counter()
        self._grades: collections.Counter[bool] = collections.Counter()
        self._samples: collections.Counter[str] = collections.Counter()  # by id
        self._passes: collections.Counter[str] = collections.Counter()
        self._resumed = 0
        self._show_bar = show_bar
        self._started = self._drawn = time.monotonic()

    def count(self, result: Mapping[str, Any], *, resumed: bool = False) -> None:
        self.statuses[result["status"]] += 1
        self._resumed += resumed
        if "passed" in result:
            self._grades[result["passed"]] += 1
        task_id = result["id"] if result.get("id") is not None else result.get("extra", {}).get("task_id")
        if task_id is not None and ("passed" in result or "problem" in result):
            self._samples[key := json.dumps(task_id, sort_keys=True)] += 1
            self._passes[key] += result.get("passed", False)

    def _pass_at_k(self) -> str:
        """A sample that could not be graded counts as one that failed."""
        if not self._grades or max(self._samples.values(), default=0) < 2:
            return ""
        fewest, figures = min(self._samples.values()), []
        for k in sorted({*(k for k in _USUAL_K if k < fewest), fewest}):
            total = sum(pass_at(k, samples, self._passes[key]) for key, samples in self._samples.items())
            figures.append(f"pass@{k} {total / len(self._samples):.1%}")
        return f"{', '.join(figures)} over {len(self._samples):,} ids"

    def _rate(self) -> float:
        return (self.statuses.total() - self._resumed) / max(time.monotonic() - self._started, 1e-6)

    def draw(self, fraction: float | None) -> None:
        if not self._show_bar or time.monotonic() < self._drawn + _REDRAW_S:
            return
        self._drawn = time.monotonic()
        bar = (
            "" if fraction is None else f"[{'#' * int(fraction * _BAR_CELLS):{_BAR_CELLS}}] {fraction:4.0%}  "
        )
        sys.stderr.write(f"\r{bar}{self.statuses.total():,} done, {self._rate():,.0f} a second\033[K")
        sys.stderr.flush()

    def say(self, text: str) -> None:
        printable = "".join(char if char.isprintable() else "?" for char in text)
        sys.stderr.write(("\r\033[K" if self._show_bar else "") + f"hutch: {printable}\n")

    def summarise(self) -> None:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.statuses.most_common())
        parts = [f"{self.statuses.total():,} tasks in {time.monotonic() - self._started:.1f} s", statuses]
        if self._grades:
            parts.append(f"{self._grades[True]:,} of {self._grades.total():,} graded tasks passed")
        parts.append(self._pass_at_k())
        if self._resumed:
            parts.append(f"{self._resumed:,} were done before")
        self.say("; ".join(filter(None, parts)))
