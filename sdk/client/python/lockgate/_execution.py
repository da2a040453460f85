"""The steps around a tool's function, which are the same whether or not it is awaited."""

import contextlib
import hashlib
import json
import secrets
from typing import Any, TypeVar, cast
from urllib.parse import quote

from ._cancel import Cancel
from ._decide import decide
from ._errors import AlreadyStarted, Declined, Denied, LockgateError, Pending, ToolFailed, Unreadable, Withheld
from ._http import Http, having
from ._json import copy, encode
from ._output import Output
from .types import Call, Executed, Reason

R = TypeVar("R")

NOT_JSON = "it is not JSON"


class Execution:
    def __init__(self, http: Http, run_path: str, call: Call) -> None:
        self._http, self._run_path = http, run_path
        # A copy, so that nothing done to the caller's objects during the wait changes what runs.
        self._call: Call = copy(call)
        self._tool, self._id = call["tool"], quote(call["tool_call_id"], safe=":")
        self._is_quarantined, self._wants_result = True, False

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
        self._wants_result = bool(decision.get("wants_result"))
        arguments: dict[str, Any] = copy(self._call.get("arguments") or {})
        return arguments

    def succeed(self, result: R, cancel: Cancel) -> R | str:
        output = Output(result)
        self._report("succeeded", output.text, cancel)
        if not self._is_quarantined:
            self._offer(output.text, cancel, failed=False)
            return result
        answer = self._screen(output.text, cancel, failed=False)
        text: str = answer["text"]
        if answer["quarantined"]:
            return text
        if not output.is_whole:
            raise self._unreadable(NOT_JSON)
        if answer["verdict"] == "pass":
            return result
        return text if isinstance(result, str) else cast(R, parse_or_text(text))

    def fail(self, error: Exception, cancel: Cancel) -> Exception:
        """What to raise. Call it outside any `except`, where the raw error would become the new one's context."""
        text = str(error) or type(error).__name__
        # Any other error, such as a timeout, is no proof that the tool did nothing.
        self._report("failed", text, cancel, may_have_run=not isinstance(error, Declined))
        if not self._is_quarantined:
            self._offer(text, cancel, failed=True)
            return error
        # Only its text is screened, and the error itself may hold more.
        return ToolFailed(self._screen(text, cancel, failed=True)["text"])

    def _report(self, outcome: str, text: str | None, cancel: Cancel, *, may_have_run: bool = False) -> None:
        report: dict[str, str | bool] = {"execution": outcome}
        if may_have_run:
            report["may_have_run"] = True
        if text is not None:
            report["result_digest"] = f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
        # The tool has run, so an error here would invite a second run. The gate records the silence as ambiguous.
        with contextlib.suppress(LockgateError):
            self._http.post(f"{self._run_path}/executions/{self._id}/end", encode(report), cancel=cancel)

    def _offer(self, text: str | None, cancel: Cancel, *, failed: bool) -> None:
        """Tells the run's history of a result that the agent may see whatever the answer."""
        if self._wants_result and text is not None:
            with contextlib.suppress(LockgateError):
                self._post_result(text, cancel, failed=failed)

    def _screen(self, text: str | None, cancel: Cancel, *, failed: bool) -> dict[str, Any]:
        """Returns the gate's answer, if that lets the agent see anything."""
        why = NOT_JSON
        if text is not None:
            try:
                answer: dict[str, Any] = self._post_result(text, cancel, failed=failed)
                having(answer, text=str, verdict=str, quarantined=bool)
                if answer["verdict"] in ("pass", "redact"):
                    return answer
                reason: Reason = having(answer.get("reason"), code=str, message=str)
            except LockgateError as error:
                # Only the kind: a problem's detail might quote the result.
                why = getattr(error, "kind", "unavailable")
            else:
                raise Withheld(self._tool, reason)
        raise self._unreadable(why)

    def _post_result(self, text: str, cancel: Cancel, *, failed: bool) -> Any:
        arguments, site = self._call.get("arguments") or {}, self._call.get("site")
        body = encode({"tool": self._tool, "arguments": arguments, "site": site, "result": text, "failed": failed})
        return self._http.post(f"{self._run_path}/calls/{self._id}/result", body, cancel=cancel)

    def _unreadable(self, why: str) -> Unreadable:
        return Unreadable(f"{self._tool} ran, but its result could not be read ({why}).")


def parse_or_text(text: str) -> Any:
    """A marker in place of a whole value may leave text that is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text
