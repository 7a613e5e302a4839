"""`make hosts`: runs a part of the test suite on each host."""

from __future__ import annotations

import argparse
import sys

from .catalog import HOSTS, LANDLOCK_HOSTS, LANDLOCK_HOSTS_HERE, Done, Lab

_PATIENCE_WHEN_EMULATED = 20
_CONTAINER = ["tests/containment", "-k", "not landlock"]
# An engine's own filter refuses the keyring and mount calls, so there those tests' controls cannot pass.
_LANDLOCK = [
    "tests/containment",
    "tests/landlock",
    "-k",
    "(landlock_sampled or test_boundary) and not (keyrings or sampled-mounts)",
]
_EVERY_HOST = HOSTS | LANDLOCK_HOSTS | LANDLOCK_HOSTS_HERE
del _EVERY_HOST["restricted-pod-no-tmp"]  # the suite itself needs a temporary folder


def run_tests(lab: Lab, name: str, tests: list[str]) -> Done:
    """With no `tests`, the containment suite runs, on the isolation that the host is for."""
    host = _EVERY_HOST[name]
    patience = f"HUTCH_TEST_PATIENCE={_PATIENCE_WHEN_EMULATED if host.emulated else 1}"
    pytest = ["python", "-m", "pytest", "-q", "--tb=short", "-m", "not slow"]
    return host.run(lab, ["env", patience, *pytest, *(tests or (_CONTAINER if name in HOSTS else _LANDLOCK))])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", help=f"all by default: {', '.join(_EVERY_HOST)}")
    parser.add_argument(
        "--tests", action="append", help="what pytest is given; the containment suite by default"
    )
    args = parser.parse_args()
    if unknown := set(args.hosts) - set(_EVERY_HOST):
        parser.error(f"no such host: {', '.join(sorted(unknown))}")
    failed = []
    with Lab() as lab:
        for name in args.hosts or _EVERY_HOST:
            done = run_tests(lab, name, args.tests or [])
            shown = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
            print(f"{name}: {shown}", flush=True)
            failed += [name] if done.returncode else []
    print(f"failed on: {', '.join(failed)}" if failed else "passed on every host")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
