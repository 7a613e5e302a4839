"""Gets a Sandbox's templates started, and asks a guest which one it came from."""

import json
import time

# The agent's record of the modules that its template loaded: {} if the template loaded none.
RECORD = "getattr(getattr(getattr(__import__('_hutch'), 'warm', 0), 'graph', 0), 'modules', {})"


def hint(*names):
    """Text that makes the supervisor choose a template with these modules, and imports nothing."""
    return "".join(f"if 0: import {name}\n" for name in names)


def held(box, *names, **options):
    """The modules in the template that serves a program which imports `names`."""
    result = box.run(f"{hint(*names)}print(str(list({RECORD})).replace(chr(39), chr(34)))", **options)
    assert result.ok, result
    return set(json.loads(result.stdout))


def warm_up(box, *names, seconds=300, **options):
    """Each check is a run, so the pauses grow, to leave the cores to a template that is slow to load."""
    start = time.monotonic()
    while not (found := held(box, *names, **options)) >= {*names}:
        waited = time.monotonic() - start
        assert waited < seconds, f"no template holds {names}"
        time.sleep(0.01 + waited / 30)
    return found
