"""A webhook's receiver on loopback."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, length = self.server, int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:  # the sender was killed
            return
        server.attempts.append((time.time(), self.headers["Idempotency-Key"], self.path))
        answer = server.answers.pop(0) if server.answers else server.judge(json.loads(data))
        status, headers, *text = answer
        server.open.wait()
        if status is None:
            self.close_connection = True
            return
        if status < 300:
            server.taken.append(json.loads(data))
        self.send_response(status)
        reply = "".join(text).encode()
        for name, value in {"Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def receiver(*answers, judge=lambda _: (204, {}), path="/SECRET?key=SECRET"):
    """It gives these statuses, headers and texts first, and then the `judge`'s. `None` hangs up.

    It has the `url`, the `attempts` and the bodies `taken`, and answers only while `open` is set.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.attempts, server.taken = list(answers), [], []
        server.open = threading.Event()
        server.open.set()
        server.handle_error = lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}{path}"
        server.judge = judge
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()
