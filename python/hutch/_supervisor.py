"""The local provider: a Sandbox's supervisor process, and a pool of idle connections to it."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _options, _overlays, _wire
from ._answer import Answer
from ._blocking import BLOCKING
from ._channel import GONE, Channel
from ._checkpoint import Held
from ._errors import SandboxError, UnavailableError
from ._install import Origin
from ._platform import PROGRAM, after_fork_in_child, require_program
from ._result import SandboxInfo

if TYPE_CHECKING:
    from ._provider import Conversation, Runtime

_IDLE_MAX = 64


def _stop(process: subprocess.Popen[bytes], control: socket.socket, idle: list[Channel], owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_RDWR)
        process.wait()
    else:
        process.returncode = 0  # we are a forked child: only the parent may stop it or wait for it
    control.close()
    while idle:
        idle.pop().socket.close()


def _describe(ready: list[tuple[str, str]]) -> SandboxInfo:
    """Read the fields of the READY message, and log its notices."""
    facts = dict(ready)
    layers = [value for name, value in ready if name == "layer"]
    notices = tuple(value for name, value in ready if name == "notice")
    for notice in notices:
        import logging  # slow to import, and most Sandboxes have no notices

        logging.getLogger("hutch").info("%s", notice)
    return SandboxInfo(
        facts["isolation"], layers, facts["python"], facts.get("image"), facts.get("image_digest"), notices
    )


class _Process:
    """One supervisor. New connections are passed to it over `control`, and it exits when that closes."""

    def __init__(self, request: _wire.Parts) -> None:
        self.control, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.control.setblocking(True)
        with far:
            self.process = self._spawn(far)
        self.idle: list[Channel] = []
        self.stop = weakref.finalize(self, _stop, self.process, self.control, self.idle, os.getpid())
        try:
            self.idle.append(channel := self.connect())
            channel.send(_wire.OPEN, request)
            answer = Answer()
            while not answer.take(*channel.receive()):
                pass
            ready = list(_wire.fields(answer.last))
        except BaseException:
            self.stop()
            raise
        self.facts = dict(ready)
        self.info = _describe(ready)

    def _spawn(self, control: socket.socket) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["hutch", "internal-supervisor"],
                executable=PROGRAM,
                stdin=control.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=None if "HUTCH_DEBUG" in os.environ else subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self.control.close()
            raise UnavailableError(f"cannot start {PROGRAM}: {error.strerror}; install hutch again") from None

    def connect(self) -> Channel:
        near, far = socket.socketpair()
        near.setblocking(True)  # overrides socket.setdefaulttimeout()
        try:
            with far:
                socket.send_fds(self.control, [b"\0"], [far.fileno()])
        except OSError:
            near.close()
            raise SandboxError(GONE) from None
        return Channel(near)


class Supervisor:
    """A `Provider`. It is thread-safe, restarts the process if that dies, and works in a forked child."""

    is_remote = False

    def __init__(self, options: Mapping[str, Any], runtime: Runtime = BLOCKING) -> None:
        require_program()
        self.runtime = runtime
        options, self.host_folders = _overlays.resolve(options)
        self._request = _options.settings(options)
        if sys.executable:
            _wire.add_field(self._request, "_default_python", os.fsencode(sys.executable))
        self.origin = Origin(options) if options.get("install") in (True, "true") else None
        self.checkpoints = Held()
        self._lock = threading.Lock()
        self._process: _Process | None = None
        self._closed = False
        _ALL.add(self)

    @property
    def is_closed(self) -> bool:
        return self._closed

    def start(self) -> _Process:
        with self._lock:
            if self._closed:
                raise SandboxError("the Sandbox is closed")
            if self._process is None:
                self._process = _Process(self._request)
            return self._process

    @property
    def info(self) -> SandboxInfo:
        return (self._process or self.start()).info

    @property
    def facts(self) -> Mapping[str, str]:
        """The fields of the READY message, which include the limits in force and `concurrency`."""
        return (self._process or self.start()).facts

    @property
    def pid(self) -> int:
        return self.start().process.pid

    async def open(self) -> None:
        if self._process is None:
            await self.runtime.call_blocking(self.start)

    async def ask(self, kind: int, request: _wire.Parts) -> Conversation:
        """If an idle connection's supervisor has died, nothing ran, so the request is sent again."""
        name = os.urandom(16).hex() if kind == _wire.SESSION else ""
        if name:
            _wire.add_field(request := [*request], "name", name.encode())
        while True:
            process = self._process or await self.runtime.call_blocking(self.start)
            try:
                channel, was_idle = process.idle.pop(), True
            except IndexError:
                (process, channel), was_idle = await self._connect(process), False
            conversation = self.runtime.converse(channel, process.info, self._give_back)
            conversation.session_name = name
            try:
                await conversation.send(kind, request)
            except BaseException as error:
                await conversation.close()
                if not (was_idle and isinstance(error, SandboxError)):
                    raise
            else:
                return conversation

    async def aclose(self) -> None:
        await self.runtime.call_blocking(self.close)

    async def _connect(self, process: _Process) -> tuple[_Process, Channel]:
        with contextlib.suppress(SandboxError):
            return process, process.connect()
        restarted = await self.runtime.call_blocking(lambda: self._restart(process))
        return restarted, restarted.connect()

    def _restart(self, dead: _Process) -> _Process:
        self._forget(dead)
        return self.start()

    def _give_back(self, channel: Channel) -> None:
        process = self._process
        if process and len(process.idle) < _IDLE_MAX:
            process.idle.append(channel)
        else:
            channel.close()

    def _forget(self, process: _Process) -> None:
        with self._lock:
            if self._process is process:
                self._process = None
        process.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if process := self._process:
            self._forget(process)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        while self._process and self._process.idle:
            self._process.idle.pop().socket.close()


_ALL: weakref.WeakSet[Supervisor] = weakref.WeakSet()


def _after_fork() -> None:
    for supervisor in _ALL:
        supervisor.after_fork()


after_fork_in_child(_after_fork)
