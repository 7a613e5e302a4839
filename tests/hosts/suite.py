"""`make hosts`: runs a part of the test suite on each host."""

from __future__ import annotations

import argparse
import sys

from .catalog import HOSTS, Lab

_PATIENCE_WHEN_EMULATED = 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", help=f"all by default: {', '.join(HOSTS)}")
    parser.add_argument("--tests", action="append", help="what pytest is given; tests/containment by default")
    args = parser.parse_args()
    if unknown := set(args.hosts) - set(HOSTS):
        parser.error(f"no such host: {', '.join(sorted(unknown))}")
    pytest = ["python", "-m", "pytest", "-q", "--tb=short", "-m", "not slow"]
    failed = []
    with Lab(("pytest", "pytest-timeout", "hypothesis")) as lab:
        for name in args.hosts or HOSTS:
            patience = f"HUTCH_TEST_PATIENCE={_PATIENCE_WHEN_EMULATED if HOSTS[name].emulated else 1}"
            done = HOSTS[name].run(lab, ["env", patience, *pytest, *(args.tests or ["tests/containment"])])
            shown = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
            print(f"{name}: {shown}", flush=True)
            failed += [name] if done.returncode else []
    print(f"failed on: {', '.join(failed)}" if failed else "passed on every host")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
