"""The agent's main sequence: import the preloads, wait for a job, run it, and exit.

A template is an interpreter that is started once and then forked for each cell. In a template the sequence
stops at `_native.serve`, and each forked child goes on from there.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys

from . import _native, channel, folders, imports, program, viewers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .program import Steps

_VERSION = sys.version.split()[0].encode()
_IMAGE_HOME = f"{folders.prefix}/home"


def boot() -> "NoReturn":
    """Have `_native.drive` run `_main_steps` once the boot script has ended.

    A program must not find the agent's frames in a stack trace, so no Python frame may be active when it
    starts. The exception hook is one of the few things that the interpreter calls after its script has
    ended, so this installs one and raises.
    """
    bind: Any = type(os.environ.copy)  # types.MethodType, without the import
    sys.excepthook = bind(_native.drive, _main_steps().send)
    raise RuntimeError


def _main_steps() -> "Steps[None]":
    sys.excepthook = sys.__excepthook__
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    sys.path_importer_cache.pop(sys.argv[0], None)
    if sys.path[0] == os.path.dirname(sys.argv[0]):
        del sys.path[0]
    if folders.are_private:
        folders.settle_in()
    else:
        folders.find_workspace()
    job = program.Program(sys.modules["__main__"])
    preloads, has_home = sys.argv[1:], os.path.isdir(_IMAGE_HOME)
    if is_template := _is_template():
        _native.mock_fork()  # now, because later it would run the preloads' fork hooks
    _get_ready(job, preloads, has_home)
    if is_template:
        from .template import Template

        template = Template(job)
        if preloads:
            template.prepare_preloads()
        yield from template.prepare()
        # Fork in this function, not in a helper: each frame that a cell returns through makes it copy pages.
        while isinstance(served := _native.serve(*template.files), str):
            template.load_warm_modules(served.split())
            yield from template.prepare()
        is_job_waiting = served
        _native.init_cell()
        for reseed in template.reseeders:
            reseed()
        if has_home:
            _link_caches(_IMAGE_HOME, os.environ["HOME"])
        if not is_job_waiting:
            yield from template.run_dummy_job()
        elif template.reseeders or has_home:
            job.reset_main()
    else:
        _native.init_cell()
        job.reset_main()
    _native.send_ready(_VERSION)
    kind, request = _native.receive_job()
    job.apply_request(request)
    if kind == channel.SESSION:
        from . import session

        yield from session.serve(job)
    if "exec" in request:
        from . import command

        command.become(request)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    if "role" in request:
        from . import grading

        yield from grading.run(job, request)
    else:
        yield from job.run(request)
    yield from job.shut_down()
    job.exit()


def _is_template() -> bool:
    """Only a cell has a control socket."""
    try:
        os.set_inheritable(channel.GUEST_CONTROL_FD, False)
    except OSError:
        return True
    return False


def _get_ready(job: program.Program, preloads: list[str], has_home: bool) -> None:
    imports.install()
    viewers.install()
    if has_home:
        _link_caches(_IMAGE_HOME, os.environ["HOME"])
    if preloads:
        from . import preload

        job.preloaded = preload.load(preloads)
    _spool_stdout()
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)


def _link_caches(source: str, target: str) -> None:
    """Link the image's prebuilt caches into the home folder, keeping each folder writable."""
    try:
        os.makedirs(target, exist_ok=True)
        for entry in os.scandir(source):
            if entry.is_dir(follow_symlinks=False):
                _link_caches(entry.path, f"{target}/{entry.name}")
            else:
                os.symlink(entry.path, f"{target}/{entry.name}")
    except OSError:
        pass  # the program works without its caches, only slower


def _spool_stdout() -> None:
    """Buffer stdout in memory that the supervisor shares, so that output survives if the guest is killed."""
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
