"""`make conformance`: CPython's regression suite inside hutch and outside it, compared."""

from __future__ import annotations

import argparse
import dataclasses
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import HUTCH

from . import regrtest
from .regrtest import Outcome

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "conformance.md"
REQUIRED_SHARE = 0.98
_CACHE_FORMAT = 1


def _cache_folder(side: str, *programs: Path) -> Path:
    """Results hold for as long as the kernel and the programs that gave them stay the same."""
    digest = hashlib.sha256(f"{_CACHE_FORMAT} {os.uname().release}".encode())
    for program in programs:
        digest.update(program.read_bytes())
    return ROOT / "build" / "cache" / "conformance" / f"{side}-{digest.hexdigest()[:12]}"


def _run_cached(run: Callable[[str], Outcome], module: str, folder: Path) -> Outcome:
    path = folder / f"{module}.json"
    if path.exists():
        return Outcome(**json.loads(path.read_text()))
    outcome = run(module)
    # Some of the suite depends on timing. Both sides get the same second try.
    if outcome.verdict == "failed":
        outcome = run(module)
    path.with_suffix(".new").write_text(json.dumps(dataclasses.asdict(outcome)))
    path.with_suffix(".new").replace(path)
    print(f"{folder.name}: {module} {outcome.verdict}", file=sys.stderr, flush=True)
    return outcome


def _run_side(
    run: Callable[[str], Outcome], modules: list[str], folder: Path, jobs: int
) -> dict[str, Outcome]:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(jobs) as pool:
        return dict(zip(modules, pool.map(lambda name: _run_cached(run, name, folder), modules), strict=True))


def documented_modules() -> set[str]:
    """The modules that the docs admit do not pass."""
    section = PAGE.read_text().partition("## Modules that do not pass")[2].partition("\n## ")[0]
    return set(re.findall(r"^\| `(test_\w+)`", section, re.MULTILINE))


def lost_cases(outside: Outcome, inside: Outcome) -> dict[str, str]:
    """What became of each case that passes outside but not inside."""
    after = {
        name: inside.cases.get(name, "not run") for name, was in outside.cases.items() if was == "passed"
    }
    return {name: verdict for name, verdict in after.items() if verdict != "passed"}


def report(outside: dict[str, Outcome], inside: dict[str, Outcome], documented: set[str]) -> bool:
    """Prints every difference. True if enough modules pass and the docs explain the rest."""
    lost = {module: lost_cases(outside[module], outcome) for module, outcome in inside.items()}
    baseline = {module for module in inside if outside[module].verdict == "passed"}
    failing = {module for module in baseline if inside[module].verdict != "passed"}
    for module in sorted(failing | {module for module, cases in lost.items() if cases}):
        print(f"{module}: {outside[module].verdict} outside, {inside[module].verdict} inside")
        for name, verdict in list(lost[module].items())[:20]:
            print(f"    {verdict}: {name}")
    cases = sum(list(outside[module].cases.values()).count("passed") for module in inside)
    share = 1 - len(failing) / len(baseline)
    print(f"{cases} cases pass outside, {cases - sum(map(len, lost.values()))} of them inside")
    print(f"{len(baseline)} modules pass outside, {len(baseline - failing)} of them inside: {share:.1%}")
    for module in sorted(failing - documented):
        print(f"{module} does not pass, and {PAGE.relative_to(ROOT)} gives no reason")
    return share >= REQUIRED_SHARE and failing <= documented


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as test_os; all by default")
    parser.add_argument("-j", "--jobs", type=int, default=2 * len(os.sched_getaffinity(0)))
    parser.add_argument("--outside-only", action="store_true", help="only fill the cache of the baseline")
    return parser.parse_args()


def main() -> int:
    args = _parse_arguments()
    known = regrtest.list_modules()
    if unknown := set(args.modules) - set(known):
        raise SystemExit(f"not in the regression suite: {', '.join(sorted(unknown))}")
    python = Path(regrtest.PYTHON)
    outside = _run_side(
        regrtest.run_outside, args.modules or known, _cache_folder("outside", python), args.jobs
    )
    if args.outside_only:
        return 0
    if all(outcome.verdict != "passed" for outcome in outside.values()):
        raise SystemExit("no module passes outside the sandbox, so there is nothing to compare")
    # A module with a few failures outside still has cases worth comparing.
    runnable = [module for module, outcome in outside.items() if outcome.verdict != "skipped"]
    folder = _cache_folder("inside", python, Path(HUTCH))
    inside = _run_side(regrtest.run_inside, runnable, folder, args.jobs)
    print(f"The log of each failure is in {folder.relative_to(ROOT)}")
    return 0 if report(outside, inside, documented_modules()) else 1


if __name__ == "__main__":
    sys.exit(main())
