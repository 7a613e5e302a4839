"""The commands that are written in Python. `hutch` parses the Sandbox's flags, and starts these."""

import importlib
import json
import signal
import sys
from typing import Any

from hutch._errors import HutchError

_OWN_ERROR = 125


def _keywords(given: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value, kind in json.loads(given):
        if kind == "list":
            options.setdefault(name, []).append(value)
        else:
            options[name] = value == "true" if kind == "switch" else value
    if "env" in options:
        options["env"] = dict(variable.split("=", 1) for variable in options["env"])
    return options


def main() -> int:
    command, given, *argv = sys.argv[1:]
    sys.argv[:] = [f"hutch {command}", *argv]
    try:
        code: int = importlib.import_module(f".{command}", __name__).main(argv, _keywords(given))
    except HutchError as error:
        print(f"hutch: {error}", file=sys.stderr)
        return _OWN_ERROR
    except SystemExit as leaving:  # argparse exits 2 for wrong usage
        if leaving.code == 2:
            return _OWN_ERROR
        raise
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code
