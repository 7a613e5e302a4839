"""Web servers on loopback, the only things that these tests connect to."""

import contextlib
import http.server
import json
import ssl
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    """Describes each request. Like many servers, it closes when asked without saying that it will."""

    protocol_version = "HTTP/1.1"

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def do_GET(self):
        body = self.body()
        seen = {"path": self.path, "headers": dict(self.headers), "size": len(body)}
        self.server.seen.append(seen)
        action, _, argument = self.path[1:].partition("/")
        special = {"echo": lambda: body, "bytes": lambda: bytes(int(argument))}
        answer = special[action]() if action in special else json.dumps(seen).encode()
        self.send_response(302 if action == "redirect" else 200)
        if action == "redirect":
            self.send_header("Location", f"http://{argument}/")
        if action == "stubborn":
            self.close_connection = False
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_LIST = do_GET

    def log_message(self, *_):
        pass


class Origin(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext | None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        self.tls = tls
        self.seen = []
        self.accepted = 0
        self.finished = threading.Semaphore(0)

    def server_bind(self):
        # The inherited one looks up the host's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def verify_request(self, request, client_address):
        self.accepted += 1
        return True

    def finish_request(self, request, client_address):
        try:
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
                Handler(stream, client_address, self)
        except (OSError, ValueError):
            pass  # Several tests cut a connection short.
        finally:
            self.finished.release()


@contextlib.contextmanager
def serve(tls=None):
    with Origin(tls) as origin:
        threading.Thread(target=origin.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield origin
        finally:
            origin.shutdown()
