"""A proxy on loopback that can answer in a server's place, or lose its reply."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

LOST = "lost"


@contextmanager
def proxy(target, meddle=lambda path: None, *, wants=None, tls=None, port=0):
    """`meddle(path)` gives None to pass a request on, LOST, or a status and a body.

    It refuses a request that lacks the headers in `wants`, and serves HTTPS with a `tls` context.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fate = meddle(self.path)
            if any(self.headers.get(name) != value for name, value in (wants or {}).items()):
                fate = 403, b"Forbidden"
            if fate in (None, LOST) and target:
                headers = {"Content-Type": self.headers.get("Content-Type")}
                real = requests.request(
                    self.command, target + self.path, data=body, headers=headers
                )
                fate = fate or (real.status_code, real.content)
            if fate != LOST:
                self.send_response(fate[0])
                self.send_header("Content-Length", len(fate[1]))
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(fate[1])

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
