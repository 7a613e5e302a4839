"""Replaces the native helper under wasm. `drive` is in interpreter.mjs, and wasm has no templates."""

import builtins
import fcntl
import os
import sys

from . import channel  # type: ignore[attr-defined]  # start.py makes this folder part of `_hutch`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import NoReturn


def compile(source: bytes, path: str) -> "CodeType":
    return builtins.compile(source, path, "exec", dont_inherit=True)


def hook_imports(*tables: object) -> int:
    """Only a session needs the hook, and it calls `imports.install_in_python`."""
    return 0


def attach_stdout(write: object, flush: object) -> None:
    """No memory is shared with the supervisor here, so each line is written as it ends."""
    globals().update(write=write, flush=flush)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def detach_stdout() -> None:
    pass


def init_cell() -> None:
    pass


def send_ready(version: bytes) -> None:
    """First wait for Node to finish compiling, or that work would count as the job's CPU time."""
    fcntl.ioctl(0, channel.WASM_IOCTL_AWAIT_COMPILER)
    channel.send(channel.GUEST_READY, version)


def receive_job() -> tuple[int, dict[str, list[bytes]]]:
    kind, body = channel.receive()
    request = channel.parse(body)
    if "stdin_file" in request:
        os.dup2(channel.GUEST_SPOOL_FD, 0)
    os.close(channel.GUEST_SPOOL_FD)
    return kind, request


def exit_fast(code: int) -> "NoReturn":
    try:
        channel.send(channel.GUEST_EXIT, bytes([code & 0xFF]))
    finally:
        os._exit(code)
