"""Carries out a task's plan, for all four clients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _options, _values
from .._errors import OptionError
from . import task as tasks
from .fields import PlannedPair

if TYPE_CHECKING:
    from .._core import SandboxCore
    from .._result import Result


async def grade(box: SandboxCore, task: Any) -> Result:
    extra = tasks.check(task)
    if box._supervisor.is_remote and tasks.needs_pair(task):
        return tasks.with_extra((await box._run_pair([_as_json(task, extra)]))[0], extra)
    plan = tasks.plan(task)
    step = next(plan)
    while True:
        if isinstance(step, PlannedPair):
            results = await box._run_pair(step.request())
        else:
            results = [await box._run(step.request(), step.options)]
        try:
            step = plan.send(results)
        except StopIteration as done:
            return tasks.with_extra(done.value, extra)


def _as_json(task: Mapping[str, Any], extra: Mapping[str, Any]) -> bytes:
    """A server runs both halves of a pair itself, so it is sent the whole task."""
    fields = {name: value for name, value in task.items() if name not in extra and name != "id"}
    if isinstance(files := fields.get("files"), Mapping):
        fields["files"] = {
            _options.path_bytes(path).decode(errors="surrogateescape"): files[path] for path in files
        }
    try:
        return _values.encode(fields, _values.EXACT)
    except (TypeError, ValueError) as error:
        raise OptionError(f"the task cannot be sent to a server: {error}") from None
