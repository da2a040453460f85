"""Asks about one call until the answer is final or the wait is over."""

import time
from collections.abc import Mapping
from typing import Any

from ._cancel import Cancel
from ._errors import Pending, Problem
from ._http import Http, having, malformed
from ._json import encode

# Under the idle limit of common proxies.
HOLD_MAX_SECONDS = 25.0
# A server that is stopping answers at once, and must not be asked in a tight loop.
PAUSE_SECONDS = 0.25


def decide(http: Http, path: str, call: Mapping[str, Any], wait: float, cancel: Cancel) -> Any:
    body, tool, call_id = encode(call), call["tool"], call["tool_call_id"]
    deadline = time.monotonic() + wait
    while True:
        held = min(max(deadline - time.monotonic(), 0), HOLD_MAX_SECONDS)
        try:
            decision = checked(http.post(f"{path}?wait={held:.3f}", body, held=held, cancel=cancel), call_id)
        except Problem as problem:
            if problem.kind != "paused":
                raise
            if time.monotonic() >= deadline:
                raise Pending(tool, None) from None
        else:
            has_card = decision["verdict"] == "require_approval" and decision.get("approval_id")
            if not has_card or time.monotonic() >= deadline:
                return decision
        cancel.sleep(PAUSE_SECONDS)


def checked(decision: dict[str, Any], call_id: str) -> dict[str, Any]:
    having(decision, tool_call_id=str, verdict=str, source=str, policy_digest=str, seq=int)
    having(decision.get("reason"), code=str, message=str)
    if decision["tool_call_id"] != call_id or not isinstance(decision.get("quarantined"), bool | None):
        raise malformed()
    return decision
