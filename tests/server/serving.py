"""Starts `hutch serve` on loopback, and speaks plain HTTP to it."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from support.processes import children

HUTCH = str(Path(sys.executable).with_name("hutch"))
ALICE, BOB = "alice-0123456789abcdef", "bob-0123456789abcdef"
PATIENCE_S = 60
# It outlasts any test's patience, and still ends by itself.
SLEEPER = "import time; print('started', flush=True); time.sleep(100)"
MEMORY_HOG = "import time; held = b'x' * (128 << 20); time.sleep(30)"


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return outcome


def environment(folder, **more):
    inherited = {k: v for k, v in os.environ.items() if k not in ("HUTCH_API_KEY", "NOTIFY_SOCKET")}
    return {**inherited, "HUTCH_HOME": str(folder / "home"), **more}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        return self.status, self.json["error"]["type"]

    @property
    def message(self):
        return self.json["error"]["message"]


def read_reply(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return Reply(response.status, response.headers, response.read())


class Stream:
    """The events of a streamed request, as (name, data)."""

    def __init__(self, connection):
        self.connection = connection
        self.response = connection.getresponse()
        assert self.response.status == 200, self.response.read()
        assert self.response.headers["Content-Type"] == "text/event-stream"
        name, data = next(self)
        assert name == "start"
        self.id = data["id"]

    def __iter__(self):
        return self

    def __next__(self):
        name = None
        for line in self.response:
            if line.startswith(b"event: "):
                name = line[7:].strip().decode()
            elif line.startswith(b"data: "):
                return name, json.loads(line[6:])
        raise StopIteration

    def wait_for(self, wanted):
        return next(data for name, data in self if name == wanted)

    def close(self):
        self.response.close()
        self.connection.close()


class Server:
    def __init__(
        self, folder, *flags, keys=True, env=None, program=HUTCH, exit_code=0, pass_fds=(), prefix=()
    ):
        self.log_path = folder / "log.jsonl"
        self.streams = []
        self.exit_code = exit_code
        command = [program, "serve", "--listen=127.0.0.1:0", "--allow-no-cgroup", "--timeout=120", *flags]
        if keys:
            (folder / "keys").write_text(f"alice {ALICE}\nbob {BOB}\n")
            command += ["--key-file", str(folder / "keys")]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*prefix, *command], stderr=log, env=environment(folder, **env or {}), pass_fds=pass_fds
            )
        until(lambda: self.process.poll() is not None or '"listening"' in self.log_path.read_text())
        assert self.process.poll() is None, self.log_path.read_text()
        self.url = until(lambda: self.logged("listening"))[0]["url"]
        self.port = urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in self.streams:
            stream.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(PATIENCE_S) == self.exit_code, self.log_path.read_text()[-4000:]
        finally:
            self.process.kill()

    def logged(self, event):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)

    def send(self, method, path, body=None, *, key=ALICE, headers=None):
        """Sends a request and leaves its answer unread. A header whose value is None is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        usual = {"Content-Type": "application/json", "Authorization": key and f"Bearer {key}"}
        chosen = {name: value for name, value in {**usual, **(headers or {})}.items() if value is not None}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, chosen)
        return connection

    def request(self, method, path, body=None, **how):
        connection = self.send(method, path, body, **how)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **how):
        return self.request("GET", path, **how)

    def post(self, path, body=None, **how):
        return self.request("POST", path, body, **how)

    def run(self, code, *, path="/v1/run", key=ALICE, **fields):
        reply = self.post(path, {"code": code, **fields}, key=key)
        assert reply.status == 200, reply.body
        return reply.json

    def stream(self, code, *, path="/v1/run", key=ALICE, **fields):
        self.streams.append(
            Stream(self.send("POST", path, {"code": code, "stream": True, **fields}, key=key))
        )
        return self.streams[-1]

    def command(self, session, command, *, key=ALICE, **fields):
        """A streamed command of a session."""
        body = {"command": command, "stream": True, **fields}
        self.streams.append(Stream(self.send("POST", f"{session}/exec", body, key=key)))
        return self.streams[-1]

    def occupy(self, **how):
        """A run that has started, and keeps its slot until it is closed."""
        stream = self.stream(SLEEPER, **how)
        stream.wait_for("stdout")
        return stream

    def session(self, *, key=ALICE, **fields):
        reply = self.post("/v1/sessions", fields, key=key)
        assert reply.status == 201, reply.body
        return f"/v1/sessions/{reply.json['id']}"

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == f"hutch_{name}" and s.labels == labels)

    def launcher(self):
        [pid] = children(self.process.pid)
        return pid

    def supervisors(self):
        return children(self.launcher())

    def peak_memory_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
