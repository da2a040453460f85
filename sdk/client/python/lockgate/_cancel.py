"""Lets an event loop wait for blocking requests, and call them off."""

import asyncio
import contextlib
import contextvars
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class Cancel:
    """Ends the sleep or the read that another thread is in, and all its later ones."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._socket: socket.socket | None = None

    def cancel(self) -> None:
        self._cancelled.set()
        if watched := self._socket:
            with contextlib.suppress(OSError):
                watched.shutdown(socket.SHUT_RDWR)

    def sleep(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise asyncio.CancelledError

    @contextlib.contextmanager
    def watching(self, connected: socket.socket) -> Iterator[None]:
        self._socket = connected
        try:
            self.sleep(0)
            yield
        finally:
            self._socket = None


async def in_thread(work: Callable[[Cancel], T]) -> T:
    """Uses a thread of its own, because a few waiting cards would fill the loop's pool."""
    cancel = Cancel()
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(cancel))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        cancel.cancel()
