"""From the interpreter's start to a job: preload, fork if this is a template, get ready, and wait."""

import _signal  # type: ignore[import-not-found]
import os
import sys

from . import _native, channel, imports, program, viewers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .program import Steps

_VERSION = sys.version.split()[0].encode()
_IMAGE_HOME = "/hutch/home"


def boot() -> "NoReturn":
    """Arrange for `_live` to be driven with no Python frame beneath it.

    A program must not find our frames in a stack trace. The exception hook is one of the few things that
    the interpreter calls after its script has returned.
    """
    bind: Any = type(os.environ.copy)  # types.MethodType, without the import
    sys.excepthook = bind(_native.drive, _live().send)
    raise RuntimeError


def _live() -> "Steps[None]":
    sys.excepthook = sys.__excepthook__
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    sys.path_importer_cache.pop(sys.argv[0], None)
    if sys.path[0] == os.path.dirname(sys.argv[0]):
        del sys.path[0]
    job = program.Program(sys.modules["__main__"])
    preloads, has_home = sys.argv[1:], os.path.isdir(_IMAGE_HOME)
    if is_template := _is_template():
        _native.mock_fork()  # before any preload has hooks that it would run
    _get_ready(job, preloads, has_home)
    if is_template:
        from .template import Template

        template = Template(job)
        if preloads:
            template.take_preloads()
        yield from template.prepare()
        # The fork is here because any frame that a cell had to return through would cost it several pages.
        while isinstance(in_demand := _native.serve(*template.files), str):
            template.warm_up(in_demand.split())
            yield from template.prepare()
        _native.settle_in()
        for reseed in template.reseeders:
            reseed()
        if has_home:
            _furnish_home(_IMAGE_HOME, os.environ["HOME"])
        if not in_demand:
            yield from template.rehearse()
        elif template.reseeders or has_home:
            job.renew()
    else:
        _native.settle_in()
        job.renew()
    _native.say_ready(_VERSION)
    kind, request = _native.receive_job()
    job.adopt(request)
    if kind == channel.SESSION:
        from . import session

        yield from session.serve(job)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    yield from job.run(request)
    yield from job.shut_down()
    job.leave()


def _is_template() -> bool:
    try:
        os.set_inheritable(channel.CONTROL_FD, False)
    except OSError:
        return True
    return False


def _get_ready(job: program.Program, preloads: list[str], has_home: bool) -> None:
    imports.install()
    viewers.install()
    if has_home:
        _furnish_home(_IMAGE_HOME, os.environ["HOME"])
    if preloads:
        from . import preload

        job.preloaded = preload.load(preloads)
    _spool_stdout()
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)


def _furnish_home(source: str, target: str) -> None:
    """Mirror an image's warmed caches with links, in folders that are writable."""
    try:
        os.makedirs(target, exist_ok=True)
        for entry in os.scandir(source):
            if entry.is_dir(follow_symlinks=False):
                _furnish_home(entry.path, f"{target}/{entry.name}")
            else:
                os.symlink(entry.path, f"{target}/{entry.name}")
    except OSError:
        pass  # a cache only saves time


def _spool_stdout() -> None:
    """Make what is printed outlive a kill, without a system call for each line."""
    stdout = sys.__stdout__
    assert stdout is not None
    if "free-threading" in sys.version or not hasattr(stdout.buffer, "raw"):
        stdout.reconfigure(line_buffering=True)
    else:
        buffer = stdout.buffer
        _native.attach_stdout(buffer.write, buffer.flush)
        vars(buffer).update(write=_native.write, flush=_native.flush)
        stdout.reconfigure(write_through=True)
        os.register_at_fork(before=_flush_quietly, after_in_child=_native.detach_stdout)


def _flush_quietly() -> None:
    try:  # noqa: SIM105 - contextlib is not loaded
        _native.flush()
    except (OSError, ValueError):
        pass
