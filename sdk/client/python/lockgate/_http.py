"""Requests and their retries. `http.client` follows no redirect, so the token goes only where it was aimed."""

import contextlib
import http.client
import ipaddress
import json
import os
import random
import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ._cancel import Cancel
from ._errors import LockgateError, Problem, Unavailable

T = TypeVar("T")
File = str | os.PathLike[str]

PROBLEM_PREFIX = "urn:lockgate:problem:"
BACKOFF_FIRST_SECONDS = 0.1
BACKOFF_MAX_SECONDS = 5.0
NETWORK_ERRORS = (OSError, http.client.HTTPException)


class Transient(Exception):
    """A failure that the same request may not meet again."""

    def __init__(self, error: LockgateError, *, did_nothing: bool = False, retry_after: float = 0) -> None:
        self.error, self.did_nothing, self.retry_after = error, did_nothing, retry_after


class Http:
    def __init__(
        self, url: str, token: str, timeout: float, retry_for: float, ca_file: File | None, allow_plain_http: bool
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("the gate's URL must start with http:// or https:// and name a host")
        if self._url.scheme == "http" and not (allow_plain_http or is_loopback(self._url.hostname)):
            raise ValueError(
                f"plain HTTP to {self._url.hostname} would expose the token: "
                "use https://, or pass allow_plain_http=True if the network itself is encrypted"
            )
        self._tls = ssl.create_default_context(cafile=ca_file) if self._url.scheme == "https" else None
        self._token, self._timeout, self._retry_for = token.strip(), timeout, retry_for

    def post(
        self, path: str, body: str, *, idempotent: bool = True, held: float = 0, cancel: Cancel | None = None
    ) -> dict[str, Any]:
        """`held` is how long the server was asked to hold the request."""
        cancel = cancel or Cancel()

        def attempt() -> dict[str, Any]:
            with self.open(path, body, "application/json", held, cancel) as response:
                answer = parse_object(response.read())
            if answer is None:
                raise malformed()
            return answer

        return self.retrying(attempt, idempotent, cancel)

    def retrying(self, attempt: Callable[[], T], idempotent: bool, cancel: Cancel) -> T:
        backoff, deadline = BACKOFF_FIRST_SECONDS, None
        while True:
            try:
                return attempt()
            except Transient as failure:
                deadline = deadline or time.monotonic() + self._retry_for
                delay = max(failure.retry_after, backoff * random.uniform(0.5, 1))
                if not (idempotent or failure.did_nothing) or time.monotonic() + delay > deadline:
                    raise failure.error from failure.__cause__
            cancel.sleep(delay)
            backoff = min(backoff * 2, BACKOFF_MAX_SECONDS)

    @contextlib.contextmanager
    def open(
        self, path: str, body: str | None, accept: str, held: float, cancel: Cancel
    ) -> Iterator[http.client.HTTPResponse]:
        """One try. A network error while the answer is read is `Transient` too."""
        headers = {"Authorization": f"Bearer {self._token}", "Accept": accept, "Content-Type": "application/json"}
        connection, is_connected = self._connection(), False
        try:
            connection.connect()
            is_connected = True
            connection.sock.settimeout(self._timeout + held)
            with cancel.watching(connection.sock):
                connection.request("GET" if body is None else "POST", self._url.path.rstrip("/") + path, body, headers)
                with connection.getresponse() as response:
                    if response.status not in (200, 201):
                        raise refusal(response)
                    yield response
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(f"Lockgate's certificate is not trusted: {error.verify_message}") from error
        except NETWORK_ERRORS as error:
            unreachable = Unavailable(f"Lockgate is unreachable: {error}")
            raise Transient(unreachable, did_nothing=not is_connected) from error
        finally:
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(self._url.netloc, timeout=self._timeout, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=self._timeout)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(response: http.client.HTTPResponse) -> Exception:
    status, problem = response.status, parse_object(response.read()) or {}
    kind = str(problem.get("type"))
    error: LockgateError
    if kind.startswith(PROBLEM_PREFIX):
        error = Problem(status, kind.removeprefix(PROBLEM_PREFIX), str(problem.get("detail", "")))
    else:
        error = Unavailable(f"Lockgate is unreachable: something else answered {status}")
    # A proxy's 502 is a lost answer. The gate's own says that a model or a tool has failed.
    if status in (429, 503, 504) or (status == 502 and isinstance(error, Unavailable)):
        seconds = response.getheader("Retry-After", "")
        return Transient(error, did_nothing=status == 429, retry_after=float(seconds) if seconds.isdecimal() else 0)
    return error


def parse_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def having(answer: Any, **fields: type) -> Any:
    """The answer, if it has these fields with exactly these types."""
    if not isinstance(answer, dict) or any(type(answer.get(name)) is not kind for name, kind in fields.items()):
        raise malformed()
    return answer


def malformed() -> Unavailable:
    return Unavailable("Lockgate's answer is malformed")


def run_path(run_id: str) -> str:
    return f"/v1/runs/{quote(run_id, safe='')}"
