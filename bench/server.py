"""`hutch serve` under load from this process, which shares its cores."""

import collections
import contextlib
import json
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import hutch

from ._tools import CORES, HUTCH, Row, median_ms, per_second

TINY = "print(1+1)"
SPIN = "import time\nwhile time.thread_time() < 0.02: pass"
KEYS = ("first-0123456789abcdef", "second-0123456789abcdef")


class Client:
    """One connection. It is as lean as a client can be, so that the figures are the server's."""

    def __init__(self, port: int, key: str = KEYS[0]) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._reader = self._socket.makefile("rb")
        self._head = f"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n".encode()

    def ask(self, code: str, **limits: float) -> Any:
        body = json.dumps({"code": code, **limits}).encode()
        self._socket.sendall(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))
        size = 0
        while line := self._reader.readline().strip():
            if line.startswith(b"Content-Length:"):
                size = int(line[15:])
        return json.loads(self._reader.read(size))

    def run(self, code: str) -> None:
        if (answer := self.ask(code)).get("status") != "ok":
            raise RuntimeError(answer)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


@contextlib.contextmanager
def serving() -> Iterator[int]:
    """A server with its default settings and its log in a file. Gives its port."""
    with tempfile.TemporaryDirectory() as folder:
        keys, log = Path(folder, "keys"), Path(folder, "log")
        keys.write_text("\n".join(KEYS))
        command = [HUTCH, "serve", "--listen=127.0.0.1:0", "--allow-no-cgroup", f"--key-file={keys}"]
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
            try:
                while "\n" not in log.read_text():
                    time.sleep(0.01)
                yield int(json.loads(log.read_text().splitlines()[0])["url"].rpartition(":")[2])
            finally:
                server.terminate()


def server_rate(port: int, seconds: float, threads: int) -> float:
    clients: dict[int, Client] = collections.defaultdict(lambda: Client(port))
    rate = per_second(lambda: clients[threading.get_ident()].run(TINY), seconds, threads)
    for client in clients.values():
        client.close()
    return rate


def throughput(port: int, quick: bool) -> Iterator[Row]:
    """Each side gets the number of callers that suits it best, in rounds that alternate."""
    seconds, callers = 0.2 if quick else 2, (CORES, 2 * CORES)
    library, served = [], []
    with hutch.Sandbox() as box:
        for _ in range(1 if quick else 3):
            library.append(max(per_second(lambda: box.run(TINY), seconds, count) for count in callers))
            served.append(max(server_rate(port, seconds, count) for count in callers))
    yield Row("library", statistics.median(library), "runs/s")
    yield Row("server", statistics.median(served), "runs/s")
    yield Row("server / library", statistics.median(served) / statistics.median(library), "x", at_least=0.7)


def ask_once(port: int, number: int) -> str:
    try:
        with contextlib.closing(Client(port)) as client:
            answer = client.ask(f"print({number} * 7)", timeout=1)
    except (OSError, ValueError):
        return "error"
    if answer.get("status") == "ok" and answer["stdout"] == f"{number * 7}\n":
        return "right"
    return "timeout" if answer.get("status") == "timeout" else "error"


def crowd(port: int, quick: bool) -> Iterator[Row]:
    count = 512 if quick else 20_000
    start = time.perf_counter()
    with ThreadPoolExecutor(256) as clients:
        outcomes = collections.Counter(clients.map(lambda number: ask_once(port, number), range(count)))
    rate = count / (time.perf_counter() - start)
    yield Row("256 clients that reconnect: right answers", outcomes["right"], "", at_least=count)
    yield Row("256 clients that reconnect: errors and wrong answers", outcomes["error"], "", at_most=0)
    yield Row("256 clients that reconnect: false time-outs, at 1 s", outcomes["timeout"], "", at_most=0)
    yield Row("256 clients that reconnect: rate", rate, "runs/s")


@contextlib.contextmanager
def flood(port: int, code: str) -> Iterator[None]:
    over = threading.Event()

    def press() -> None:
        with contextlib.closing(Client(port)) as client:
            while not over.is_set():
                client.run(code)

    with ThreadPoolExecutor(128) as clients:
        pressing = [clients.submit(press) for _ in range(128)]
        try:
            time.sleep(0.3)
            yield
        finally:
            over.set()
    for each in pressing:
        each.result()


def fairness(port: int, name: str, code: str, count: int) -> Iterator[Row]:
    """A run's time is what its client sees on an idle server. All that the flood adds counts as waiting."""
    with contextlib.closing(Client(port, KEYS[1])) as quiet:
        alone_ms = median_ms(lambda: quiet.run(code), count, 0.01)
        with flood(port, code):
            beside_ms = median_ms(lambda: quiet.run(code), count, 0.01)
    yield Row(f"{name}, alone", alone_ms, "ms")
    yield Row(f"{name}, while another tenant floods from 128 clients", beside_ms, "ms")
    yield Row(f"{name}: median wait", (beside_ms - alone_ms) / alone_ms, "run times", at_most=3)


def measure(quick: bool) -> Iterator[Row]:
    with serving() as port:
        yield from throughput(port, quick)
        yield from crowd(port, quick)
        yield from fairness(port, f"`{TINY}`", TINY, 10 if quick else 200)
        yield from fairness(port, "20 ms of CPU", SPIN, 5 if quick else 100)
