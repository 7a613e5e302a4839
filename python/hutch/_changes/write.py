"""Apply changes to the host: check them all, write each new file under another name, and only then rename."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

from .._errors import ConflictError, SandboxError
from .._overlays import Baseline
from .check import Plan, Step, mode_for
from .folder import Folder, give_to_owner_of
from .listing import Entry, parents


def _refuse_conflicts(plans: list[Plan]) -> None:
    reasons = {path: reason for plan in plans for path, reason in plan.conflicts.items()}
    if reasons:
        shown = [f"{path!r} ({reason})" for path, reason in list(reasons.items())[:5]]
        more = f" and {len(reasons) - 5} more" if len(reasons) > 5 else ""
        raise ConflictError(
            f"nothing was written, because of {', '.join(shown)}{more}; merge by hand from diff(), "
            "or start a new session",
            list(reasons),
        )


def _stage(folder: Folder, step: Step) -> None:
    new, content = step.entry.new, step.entry.new_content()
    if not new:
        return
    with folder.open(step.nearest) as dir_fd:
        name = step.staged = f".hutch-{os.urandom(8).hex()}"
        if stat.S_ISLNK(new.mode):
            os.symlink(content, name, dir_fd=dir_fd)
        else:
            with open(
                os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=dir_fd), "wb"
            ) as file:
                file.write(content)
                file.flush()
                os.fchmod(file.fileno(), mode_for(new, step.found))
                if step.found:  # or a power cut could lose both the old content and the new
                    os.fsync(file.fileno())
        if step.found or os.geteuid() == 0:
            give_to_owner_of(step.found or os.fstat(dir_fd), name, dir_fd)


def _discard(plan: Plan) -> None:
    for step in plan.steps:
        if step.staged:
            with contextlib.suppress(OSError), plan.folder.open(step.nearest) as dir_fd:
                os.unlink(step.staged, dir_fd=dir_fd)


def _remove(folder: Folder, entry: Entry) -> None:
    with folder.locate(entry.path) as (dir_fd, name):
        try:
            (os.rmdir if entry.is_folder else os.unlink)(name, dir_fd=dir_fd)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:  # it holds a `.git`, or a new file of the host's
                raise


def _put_in_place(folder: Folder, step: Step, staged: str) -> None:
    with folder.open(step.nearest) as from_fd, folder.locate(step.entry.path, make=True) as (to_fd, name):
        os.rename(staged, name, src_dir_fd=from_fd, dst_dir_fd=to_fd)
    step.staged = None


def _commit(plan: Plan, baseline: Baseline) -> None:
    """Removals come first, and from the bottom up, since they may make room for the rest."""
    removals = [step for step in reversed(plan.steps) if not step.entry.new]
    for step in removals + [step for step in plan.steps if step.entry.new]:
        entry = step.entry
        if step.staged:
            _put_in_place(plan.folder, step, step.staged)
        else:
            _remove(plan.folder, entry)
        baseline.note_own_work(entry.overlay, entry.path, plan.folder.status(entry.path))
    folders = {(each.entry.overlay, path) for each in plan.steps for path in ("", *parents(each.entry.path))}
    for overlay, path in folders:
        baseline.note_own_work(overlay, path, plan.folder.status(path))


def _plan(stack: contextlib.ExitStack, overlay: str, entries: list[Entry], baseline: Baseline) -> Plan:
    if overlay not in baseline.folders:
        raise SandboxError("the list of changes names an overlay that the Sandbox does not have")
    folder = stack.enter_context(contextlib.closing(Folder(baseline.folders[overlay])))
    plan = Plan(folder, [each for each in entries if each.overlay == overlay], baseline)
    stack.callback(_discard, plan)
    return plan


def apply(entries: list[Entry], baseline: Baseline, include_git: bool) -> None:
    with contextlib.ExitStack() as stack:
        plans = [_plan(stack, name, entries, baseline) for name in sorted({each.overlay for each in entries})]
        for plan in plans:
            if not include_git:
                plan.refuse_linked_git()
            plan.check()
        _refuse_conflicts(plans)
        for plan in plans:
            for step in plan.steps:
                _stage(plan.folder, step)
        for plan in plans:
            plan.check_again()
        _refuse_conflicts(plans)
        for plan in plans:
            _commit(plan, baseline)
