"""An HTTP server on loopback that hands each request to a function."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Exchange(BaseHTTPRequestHandler):
    """One request. Left unanswered, its connection just closes."""

    server: "Loopback"

    def do_POST(self) -> None:
        self.at = time.monotonic()
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.route = self.path.partition("?")[0]
        with contextlib.suppress(ConnectionError):
            self.server.respond(self)

    do_GET = do_POST

    def answer(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        text = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": str(len(text))} | (headers or {}))
        self.wfile.write(text)

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Loopback(ThreadingHTTPServer):
    """It holds its port from the start, but refuses connections until `listen`."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, respond: Callable[[Exchange], None]) -> None:
        super().__init__(("127.0.0.1", 0), Exchange, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.respond, self._is_listening = respond, False

    def listen(self) -> None:
        self.server_activate()
        self._is_listening = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        if self._is_listening:
            self.shutdown()
        self.server_close()
