"""Starts `hutch serve --compat e2b`, and speaks its protocol."""

import json

from server.serving import Server

# Older SDKs take only a key of this form.
KEYS = ("e2b_" + "a1" * 20, "e2b_" + "b2" * 20)


def serving(folder, *flags, **how):
    (folder / "e2b-keys").write_text(f"alice {KEYS[0]}\nbob {KEYS[1]}\n")
    return Server(folder, "--compat=e2b", f"--key-file={folder / 'e2b-keys'}", *flags, keys=False, **how)


def envelope(message):
    data = json.dumps(message).encode()
    return b"\0" + len(data).to_bytes(4, "big") + data


class Messages:
    """The messages of a Connect stream."""

    def __init__(self, connection):
        self.connection, self.response = connection, connection.getresponse()

    def __iter__(self):
        return self

    def __next__(self):
        if not (prefix := self.response.read(5)):
            raise StopIteration
        return json.loads(self.response.read(int.from_bytes(prefix[1:], "big")))

    def close(self):
        self.response.close()
        self.connection.close()


class Sandbox:
    """Speaks E2B's protocol with no SDK."""

    def __init__(self, server, key=KEYS[0], **fields):
        reply = create(server, key, **fields)
        assert reply.status == 201, reply.body
        self.server, self.key, self.id, self.token = (
            server,
            key,
            reply.json["sandboxID"],
            reply.json["envdAccessToken"],
        )
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.token}

    def control(self, method, tail="", body=None):
        return self.server.request(method, f"/sandboxes/{self.id}{tail}", body, key=self.key)

    def send(self, method, path, body=None, **headers):
        return self.server.send(method, path, body, key=None, headers=self.headers | headers)

    def request(self, method, path, body=None, **headers):
        return self.server.request(method, path, body, key=None, headers=self.headers | headers)

    def execute(self, code):
        """The events, by type."""
        reply = self.request("POST", "/execute", {"code": code})
        assert reply.status == 200, reply.body
        return {event["type"]: event for event in map(json.loads, reply.body.splitlines())}

    def stream(self, path, message, **headers):
        self.server.streams.append(Messages(self.send("POST", path, envelope(message), **headers)))
        return self.server.streams[-1]

    def start(self, command, **headers):
        return self.stream(
            "/process.Process/Start", {"process": {"cmd": "sh", "args": ["-c", command]}}, **headers
        )


def create(server, key=KEYS[0], **fields):
    return server.post("/v2/sandboxes", {"templateID": "base", **fields}, key=key)
