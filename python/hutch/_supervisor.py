"""A Sandbox's supervisor process, and the connections to it that are not in use."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _options, _wire
from ._channel import GONE, Channel
from ._errors import SandboxError, UnavailableError
from ._result import SandboxInfo

PROGRAM = str(Path(__file__).with_name("_hutch"))
_IDLE_MAX = 64


def _stop(process: "subprocess.Popen[bytes]", door: socket.socket, idle: list[Channel], owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            door.shutdown(socket.SHUT_RDWR)
        process.wait()
    else:
        process.returncode = 0  # it is the parent's child, and the parent's to end
    door.close()
    while idle:
        idle.pop().socket.close()


class _Process:
    def __init__(self, request: _wire.Parts) -> None:
        self.door, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.door.setblocking(True)
        with far:
            self.process = self._spawn(far)
        self.idle: list[Channel] = []
        self.stop = weakref.finalize(self, _stop, self.process, self.door, self.idle, os.getpid())
        try:
            self.idle.append(channel := self.connect())
            channel.send(_wire.OPEN, request)
            ready = list(_wire.fields(channel.await_answer().last))
        except BaseException:
            self.stop()
            raise
        self.facts = facts = dict(ready)
        layers = [value for name, value in ready if name == "layer"]
        self.info = SandboxInfo(
            facts["isolation"], layers, facts["python"], facts.get("image"), facts.get("image_digest")
        )

    def _spawn(self, door: socket.socket) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["hutch", "internal-supervisor"],
                executable=PROGRAM,
                stdin=door.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=None if "HUTCH_DEBUG" in os.environ else subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self.door.close()
            raise UnavailableError(f"cannot start {PROGRAM}: {error.strerror}; install hutch again") from None

    def connect(self) -> Channel:
        near, far = socket.socketpair()
        near.setblocking(True)  # whatever socket.setdefaulttimeout() says
        try:
            with far:
                socket.send_fds(self.door, [b"\0"], [far.fileno()])
        except OSError:
            near.close()
            raise SandboxError(GONE) from None
        return Channel(near)


class Supervisor:
    """Thread-safe. It is started again if it dies, and a forked child of the application can share it."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._request = _options.settings(options)
        if sys.executable:
            _wire.add_field(self._request, "_default_python", os.fsencode(sys.executable))
        self._lock = threading.Lock()
        self._process: _Process | None = None
        self._closed = False
        _ALL.add(self)

    @property
    def is_started(self) -> bool:
        return self._process is not None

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
        """READY's fields, which include the limits in force and `concurrency`."""
        return (self._process or self.start()).facts

    @property
    def pid(self) -> int:
        return self.start().process.pid

    def take(self) -> Channel:
        process = self._process or self.start()
        try:
            return process.idle.pop()
        except IndexError:
            pass
        try:
            return process.connect()
        except SandboxError:
            self._forget(process)
            return self.start().connect()

    def give_back(self, channel: Channel) -> None:
        process = self._process
        if process and len(process.idle) < _IDLE_MAX:
            process.idle.append(channel)
        else:
            channel.close()

    def ask(self, kind: int, request: _wire.Parts) -> Channel:
        """Send a request that starts a job. One that reached no supervisor has not run, and is sent again."""
        while True:
            had_idle = bool(self._process and self._process.idle)
            channel = self.take()
            try:
                channel.send(kind, request)
            except BaseException as error:
                channel.close()
                if not (had_idle and isinstance(error, SandboxError)):
                    raise
            else:
                return channel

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


_ALL: "weakref.WeakSet[Supervisor]" = weakref.WeakSet()


def _after_fork() -> None:
    for supervisor in _ALL:
        supervisor.after_fork()


os.register_at_fork(after_in_child=_after_fork)
