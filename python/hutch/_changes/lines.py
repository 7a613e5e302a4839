"""Match the lines of two files, in bounded time.

difflib alone can take cubic time on lines that a guest has chosen. So this pairs the lines that occur once
in each file, as a patience diff does, and gives difflib only the small gaps between them. Whatever is left
when the work allowed has run out counts as replaced, which makes a diff longer but never wrong.
"""

from __future__ import annotations

import bisect
import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

_STEPS_FOR_EACH_LINE = 16
_SPARE_STEPS = 20_000_000  # for a whole diff

Lines = Sequence[bytes]
Pair = tuple[int, int]
Gap = tuple[int, int, int, int]  # from and to in the old file, and in the new


def _longest_rising(pairs: list[Pair]) -> list[Pair]:
    ends: list[int] = []
    last: list[int] = []
    before: list[int] = []
    for index, (_, new_at) in enumerate(pairs):
        size = bisect.bisect(ends, new_at)
        before.append(last[size - 1] if size else -1)
        ends[size : size + 1], last[size : size + 1] = [new_at], [index]
    chosen, index = [], last[-1] if last else -1
    while index >= 0:
        chosen.append(pairs[index])
        index = before[index]
    return chosen[::-1]


def _unique_pairs(old: Lines, new: Lines) -> list[Pair]:
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == 1 == in_old.get(line)}
    return _longest_rising([(at, places[line]) for at, line in enumerate(old) if line in places])


def _between(pairs: list[Pair], gap: Gap) -> Iterator[Gap]:
    """The parts of `gap` that are left around `pairs`, which count from its start."""
    old_from, old_to, new_from, new_to = gap
    old_at, new_at = old_from, new_from
    for old_offset, new_offset in [*pairs, (old_to - old_from, new_to - new_from)]:
        old_end, new_end = old_from + old_offset, new_from + new_offset
        if old_at < old_end or new_at < new_end:
            yield old_at, old_end, new_at, new_end
        old_at, new_at = old_end + 1, new_end + 1


def _trim(old: Lines, new: Lines, gap: Gap) -> Gap:
    old_from, old_to, new_from, new_to = gap
    while old_from < old_to and new_from < new_to and old[old_from] == new[new_from]:
        old_from, new_from = old_from + 1, new_from + 1
    while old_from < old_to and new_from < new_to and old[old_to - 1] == new[new_to - 1]:
        old_to, new_to = old_to - 1, new_to - 1
    return old_from, old_to, new_from, new_to


class Matcher:
    """One serves all the files of a diff, which share its spare work."""

    def __init__(self) -> None:
        self._steps_left = _SPARE_STEPS

    def differences(self, old: Lines, new: Lines) -> list[Gap]:
        """The ranges that differ, in order."""
        self._steps_left += _STEPS_FOR_EACH_LINE * (len(old) + len(new))
        pending, found = [(0, len(old), 0, len(new))], []
        while pending:
            gap = old_from, old_to, new_from, new_to = _trim(old, new, pending.pop())
            if pairs := self._pair(old[old_from:old_to], new[new_from:new_to]):
                pending += _between(pairs, gap)
            elif old_from < old_to or new_from < new_to:
                found.append(gap)
        return sorted(found)

    def _spend(self, steps: int) -> bool:
        is_affordable = steps <= self._steps_left
        self._steps_left -= steps * is_affordable
        return is_affordable

    def _pair(self, old: Lines, new: Lines) -> list[Pair]:
        if not old or not new or not self._spend(4 * (len(old) + len(new))):
            return []
        if pairs := _unique_pairs(old, new):
            return pairs
        if not self._spend(len(old) * len(new)):
            return []
        block = difflib.SequenceMatcher(None, old, new, autojunk=False).find_longest_match()
        return [(block.a + offset, block.b + offset) for offset in range(block.size)]
