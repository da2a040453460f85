"""A proxy in front of the server, and the faults that it can inject."""

import contextlib
import http.client
import json
from collections.abc import Callable, Iterator
from typing import Any

from loopback import Exchange, Loopback
from server import Server

Fault = Callable[[Server, Exchange], None]


class Proxy(Loopback):
    def __init__(self, server: Server) -> None:
        super().__init__(self._relay)
        self._server = server
        self._faults: dict[str, Iterator[Fault]] = {}
        self._exchanges: list[Exchange] = []

    def inject(self, last_segment: str, *faults: Fault) -> None:
        """The next requests to a path that ends so meet these faults, one each."""
        self._faults[last_segment] = iter(faults)

    def seen(self, last_segment: str) -> list[Exchange]:
        return [exchange for exchange in self._exchanges if exchange.route.endswith(f"/{last_segment}")]

    def _relay(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)
        fault = next(self._faults.get(exchange.route.rpartition("/")[2], iter(())), forward)
        with contextlib.suppress(http.client.HTTPException):
            fault(self._server, exchange)


@contextlib.contextmanager
def upstream(server: Server, exchange: Exchange) -> Iterator[http.client.HTTPResponse]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request(exchange.command, exchange.path, exchange.body, dict(exchange.headers))
        with connection.getresponse() as response:
            yield response


def head(response: http.client.HTTPResponse) -> dict[str, str]:
    names = ("Content-Type", "Content-Length", "Retry-After")
    return {name: value for name in names if (value := response.getheader(name))}


def forward(server: Server, exchange: Exchange) -> None:
    with upstream(server, exchange) as response:
        exchange.begin(response.status, head(response))
        while chunk := response.read1():
            exchange.wfile.write(chunk)


def lose_request(server: Server, exchange: Exchange) -> None:
    exchange.close_connection = True


def lose_answer(server: Server, exchange: Exchange) -> None:
    with upstream(server, exchange) as response:
        response.read()


def hang(server: Server, exchange: Exchange) -> None:
    """Says nothing until the client leaves."""
    exchange.rfile.read()


def truncate(server: Server, exchange: Exchange) -> None:
    """The whole JSON arrives, but less than the length that was promised."""
    with upstream(server, exchange) as response:
        text = response.read()
        exchange.answer(response.status, text, {"Content-Length": str(len(text) + 1)})


def answer(status: int, body: object, headers: dict[str, str] | None = None) -> Fault:
    return lambda _, exchange: exchange.answer(status, body, headers)


def problem(status: int, kind: str, detail: str = "injected", retry_after: int = 0) -> Fault:
    body = {"type": f"urn:lockgate:problem:{kind}", "title": kind, "status": status, "detail": detail}
    return answer(status, body, {"Content-Type": "application/problem+json", "Retry-After": str(retry_after)})


def rewrite(without: str = "", status: int = 200, **fields: Any) -> Fault:
    """The server's real answer, changed."""

    def fault(server: Server, exchange: Exchange) -> None:
        with upstream(server, exchange) as response:
            changed = json.load(response) | fields
        exchange.answer(status, {name: value for name, value in changed.items() if name != without})

    return fault


def cut_stream(whole_events: int, keep: int) -> Fault:
    """Passes so many events, and then `[:keep]` of the next one."""

    def fault(server: Server, exchange: Exchange) -> None:
        with upstream(server, exchange) as response:
            exchange.begin(response.status, head(response))
            events = [b"".join(iter(response.readline, b"\n")) + b"\n" for _ in range(whole_events + 1)]
        exchange.wfile.write(b"".join(events[:-1]) + events[-1][:keep])

    return fault
