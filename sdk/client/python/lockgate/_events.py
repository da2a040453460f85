"""A run's ledger as a stream, across dropped connections."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from http.client import HTTPResponse
from typing import Any

from ._cancel import Cancel
from ._http import Http, Transient, having, malformed, parse_object

EVENT_STREAM = "text/event-stream"
# How often the server writes to an idle stream.
KEEP_ALIVE_SECONDS = 15
RECONNECT_SECONDS = 0.25


def follow(http: Http, run_path: str, after: int) -> Generator[dict[str, Any], None, None]:
    cancel = Cancel()

    def connect(stream: contextlib.ExitStack) -> HTTPResponse:
        path = f"{run_path}/events?after={after}"
        return stream.enter_context(http.open(path, None, EVENT_STREAM, KEEP_ALIVE_SECONDS, cancel))

    while True:
        with contextlib.suppress(Transient), contextlib.ExitStack() as stream:
            response = http.retrying(lambda: connect(stream), True, cancel)
            if response.headers.get_content_type() != EVENT_STREAM:
                raise malformed()
            for data in messages(response):
                event = having(parse_object(data), seq=int, type=str)
                if event["seq"] > after:
                    after = event["seq"]
                    yield event
        cancel.sleep(RECONNECT_SECONDS)


def messages(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The data of each whole message. One that the connection cut short is dropped."""
    data: list[bytes] = []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif line in (b"\n", b"\r\n") and data:
            yield b"".join(data)
            data = []
