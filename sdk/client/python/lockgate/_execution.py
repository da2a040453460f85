"""The steps around a tool's function, which are the same whether or not it is awaited."""

import contextlib
import hashlib
import json
import secrets
from typing import Any, TypeVar
from urllib.parse import quote

from ._cancel import Cancel
from ._decide import decide
from ._errors import AlreadyStarted, Denied, LockgateError, Pending, ToolFailed, Unreadable
from ._http import Http, having
from ._json import copy, encode
from .types import Call, Executed

R = TypeVar("R")


class Execution:
    def __init__(self, http: Http, run_path: str, call: Call) -> None:
        self._http, self._run_path = http, run_path
        # A copy, so that nothing done to the caller's objects during the wait changes what runs.
        self._call: Call = copy(call)
        self._tool, self._id = call["tool"], quote(call["tool_call_id"], safe=":")
        self._is_quarantined = True

    def claim(self, wait: float, cancel: Cancel) -> dict[str, Any]:
        """Returns the arguments to run the tool with, only if it must be run now."""
        request = {**self._call, "claim": True, "claim_key": secrets.token_hex(16)}
        answer = decide(self._http, f"{self._run_path}/executions", request, wait, cancel)
        decision: Executed = having(answer, claimed=bool, execution=str)
        if decision["verdict"] == "require_approval":
            raise Pending(self._tool, decision)
        if decision["verdict"] != "allow":
            raise Denied(self._tool, decision)
        if not decision["claimed"]:
            raise AlreadyStarted(self._tool, decision)
        self._is_quarantined = bool(decision.get("quarantined"))
        arguments: dict[str, Any] = copy(self._call.get("arguments") or {})
        return arguments

    def succeed(self, result: R, cancel: Cancel) -> R | str:
        text = text_of(result)
        self._report("succeeded", text, cancel)
        return self._read(text, cancel) if self._is_quarantined else result

    def fail(self, error: Exception, cancel: Cancel) -> Exception:
        """What to raise. Call it outside any `except`, where the raw error would become the new one's context."""
        text = str(error) or type(error).__name__
        self._report("failed", text, cancel)
        return ToolFailed(self._read(text, cancel)) if self._is_quarantined else error

    def _report(self, outcome: str, text: str | None, cancel: Cancel) -> None:
        report = {"execution": outcome}
        if text is not None:
            report["result_digest"] = f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
        # The tool has run, so an error here would invite a second run. The gate records the silence as ambiguous.
        with contextlib.suppress(LockgateError):
            self._http.post(f"{self._run_path}/executions/{self._id}/end", encode(report), cancel=cancel)

    def _read(self, text: str | None, cancel: Cancel) -> str:
        why = "it is not JSON"
        if text is not None:
            arguments, site = self._call.get("arguments") or {}, self._call.get("site")
            body = encode({"tool": self._tool, "arguments": arguments, "site": site, "result": text})
            try:
                answer = self._http.post(f"{self._run_path}/calls/{self._id}/result", body, cancel=cancel)
                return str(having(answer, text=str)["text"])
            except LockgateError as error:
                # Only the kind: a problem's detail might quote the result.
                why = getattr(error, "kind", "unavailable")
        raise Unreadable(f"{self._tool} ran, but its result could not be read ({why}).")


def text_of(result: object) -> str | None:
    if isinstance(result, str):
        return result
    try:
        return json.dumps(result, separators=(",", ":"), ensure_ascii=False, default=str)
    except (TypeError, ValueError):
        return None
