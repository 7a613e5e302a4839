"""Plans and grades one task for `POST /v1/grade`, so that the server, which is C, need not know how.

The other files here are links to those of the Python package. This sandbox runs none of the task's code: it
asks the server for each run through a tool. src/server/grade.c is the other side.
"""

import binascii
import json

from ... import channel, host
from . import _values
from ._batch import task as tasks
from ._batch.fields import PlannedPair
from ._errors import OptionError, SandboxError
from ._result import Result


def _call(tool: bytes, argument: object) -> bytes:
    return host.control.send(channel.TOOL_CALL, b"%b\0%b" % (tool, json.dumps(argument).encode()))


def _grade(task: dict[str, object]) -> Result:
    extra = tasks.check(task)
    if task.get("tools") is not None or task.get("on_output") is not None:
        raise OptionError("tools and on_output are functions, which a request cannot hold")
    plan = tasks.plan(task)
    step = next(plan)
    while True:
        record = binascii.b2a_base64(b"".join(step.request()), newline=False).decode()
        results = json.loads(_call(b"pair" if isinstance(step, PlannedPair) else b"run", record))
        if not isinstance(results, list):
            raise SandboxError(results["message"])
        try:
            step = plan.send([*map(Result.from_dict, results)])
        except StopIteration as done:
            return tasks.with_extra(done.value, extra)


def run(task: bytes) -> None:
    """The server ends this sandbox as soon as it has one of these answers."""
    try:
        _call(b"answer", _grade(_values.decode(task)).to_dict())
    except (ValueError, TypeError) as error:
        _call(b"refuse", str(error)[:1000].encode(errors="replace").decode())
    except SandboxError as error:
        _call(b"fail", str(error)[:1000].encode(errors="replace").decode())
