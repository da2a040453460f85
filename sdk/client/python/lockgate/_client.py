"""What the application does, with a token that the agent must not have."""

from typing import cast

from ._http import File, Http, having, run_path
from ._json import encode
from .types import Intent, Interrupt, Interrupted, NewRun, Posted, RunCreated


class Client:
    """Creates and steers runs, with the admin token or a member's.

    `timeout` is how many seconds an answer may take, and `retry_for` how long a failed request is tried again.
    `ca_file` has PEM certificates to trust in place of the system's. `allow_plain_http` lets the token travel
    unencrypted beyond loopback.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 30,
        retry_for: float = 30,
        ca_file: File | None = None,
        allow_plain_http: bool = False,
    ) -> None:
        self._http = Http(url, token, timeout, retry_for, ca_file, allow_plain_http)

    def create_run(self, run: NewRun) -> RunCreated:
        """Give the answer's `id` and `token` to a `Run`."""
        created = self._http.post("/v1/runs", encode(run), idempotent=False)
        return cast(RunCreated, having(created, id=str, token=str))

    def post_intent(self, run_id: str, intent: Intent) -> Posted:
        """Tells the judge, and policies that ask where a value came from, what the user asked for."""
        return cast(Posted, having(self._http.post(f"{run_path(run_id)}/intent", encode(intent)), seq=int))

    def interrupt(self, run_id: str, interrupt: Interrupt | None = None) -> Interrupted:
        """Stops the live turn of one thread, or of all."""
        # A second one could stop a turn that began after the first.
        answer = self._http.post(f"{run_path(run_id)}/interrupt", encode(interrupt or {}), idempotent=False)
        return cast(Interrupted, having(answer, threads=list))

    def end_run(self, run_id: str) -> None:
        """Closes its cards, and denies its later calls."""
        having(self._http.post(f"{run_path(run_id)}/end", "{}"), id=str)
