"""Stands in for the native helper. Its `drive` is in interpreter.mjs, and nothing here is ever a template."""

import builtins
import fcntl
import os
import sys

from . import channel  # type: ignore[attr-defined]  # start.py makes this folder part of `_hutch`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import NoReturn

_IOCTL_AWAIT_COMPILER = 0x6875  # as in stream_calls.mjs


def compile(source: bytes, path: str) -> "CodeType":
    return builtins.compile(source, path, "exec", dont_inherit=True)


def hook_imports(*tables: object) -> int:
    """Nothing here needs the hook: the libraries that it adjusts are native."""
    return 0


def attach_stdout(write: object, flush: object) -> None:
    """No memory is shared with the supervisor here, so each line is written as it ends."""
    globals().update(write=write, flush=flush)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def detach_stdout() -> None:
    pass


def settle_in() -> None:
    pass


def say_ready(version: bytes) -> None:
    """What start-up left for Node to compile would otherwise count as the job's CPU time."""
    fcntl.ioctl(0, _IOCTL_AWAIT_COMPILER)
    channel.send(channel.READY, version)


def receive_job() -> tuple[int, dict[str, list[bytes]]]:
    kind, body = channel.receive()
    return kind, channel.parse(body)


def leave(code: int) -> "NoReturn":
    try:
        channel.send(channel.EXIT, bytes([code & 0xFF]))
    finally:
        os._exit(code)
