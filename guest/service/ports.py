"""Connections to the guest's own ports, for `forward`."""

import _socket
import errno
import os
import time

from .. import channel
from .loop import Inlet, Loop, Outlet, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Operations, Waiting

_BUFFER_BYTES = 1 << 20
_RETRY_S = 0.002
_LOOPBACK = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))
_UNDER_WAY = (errno.EINPROGRESS, errno.EALREADY, errno.EAGAIN)


class Ports:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._connections: dict[int, tuple[_socket.socket, Inlet, Outlet]] = {}

    def operations(self) -> "Operations":
        return {
            "connect": self._connect,
            "receive": self._receive,
            "send": self._send,
            "disconnect": self._disconnect,
        }

    def _connect(self, request: Request) -> "Waiting":
        """A server that listens on "localhost" may have picked either family."""
        for family, host in _LOOPBACK:
            try:
                socket = _socket.socket(family, _socket.SOCK_STREAM)
            except OSError as error:
                if error.errno != errno.EAFNOSUPPORT:
                    raise
                continue
            socket.setblocking(False)
            while (failure := socket.connect_ex((host, request.integer("port")))) in _UNDER_WAY:
                yield time.monotonic() + _RETRY_S
            if failure in (0, errno.EISCONN):
                self._add(request, socket)
                return
        raise OSError(errno.ECONNREFUSED, "")

    def _add(self, request: Request, socket: _socket.socket) -> None:
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        streams = Inlet(os.dup(socket.fileno()), _BUFFER_BYTES, False), Outlet(os.dup(socket.fileno()))
        self._loop.streams += streams
        self._connections[request.number] = socket, *streams
        request.send_value({"connection": request.number})

    def _find(self, request: Request) -> tuple[_socket.socket, Inlet, Outlet]:
        if (number := request.integer("connection")) not in self._connections:
            raise OSError(errno.ENOTCONN, "")
        return self._connections[number]

    def _receive(self, request: Request) -> "Waiting":
        _, inlet, _ = self._find(request)
        yield from request.wait_until(lambda: inlet.data or inlet.fd < 0)
        request.send_output(channel.STDOUT, inlet.take(len(inlet.data)))
        request.send_value({"ended": inlet.fd < 0})

    def _send(self, request: Request) -> "Waiting":
        socket, _, outlet = self._find(request)
        yield from outlet.write(request)
        if request.is_set("end"):
            socket.shutdown(_socket.SHUT_WR)

    def _disconnect(self, request: Request) -> None:
        for each in self._find(request):
            each.close()
        del self._connections[request.integer("connection")]
