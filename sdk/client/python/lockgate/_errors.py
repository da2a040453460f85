"""What can be raised. Each one's text is fit to show to the agent."""

from .types import Decision, Executed, Reason


class LockgateError(Exception):
    """The base of every error of this package."""


class Unavailable(LockgateError):
    """No usable answer came from the gate."""


class Problem(LockgateError):
    """The gate refused the request. `kind` is the problem's type without its prefix, such as `conflict`."""

    def __init__(self, status: int, kind: str, detail: str) -> None:
        super().__init__(status, kind, detail)
        self.status, self.kind, self.detail = status, kind, detail

    def __str__(self) -> str:
        return f"Lockgate answered {self.status} {self.kind}: {self.detail}"


class Denied(LockgateError):
    """The call may not run."""

    def __init__(self, tool: str, decision: Decision) -> None:
        super().__init__(tool, decision)
        self.tool, self.decision = tool, decision

    def __str__(self) -> str:
        denial = f"Permission to use {self.tool} has been denied."
        # A judge's reason would teach the agent what to say next time.
        return denial if self.decision["source"] == "judge" else f"{denial} {self.decision['reason']['message']}"


class Pending(LockgateError):
    """The wait ended first. `decision` names the card, or is None if the thread is paused for its budget."""

    def __init__(self, tool: str, decision: Decision | None) -> None:
        super().__init__(tool, decision)
        self.tool, self.decision = tool, decision

    def __str__(self) -> str:
        return f"{self.tool} has not run: it is waiting for {'approval' if self.decision else 'more budget'}."


class AlreadyStarted(LockgateError):
    """The call is allowed, but its one execution went to someone else, or to an earlier try."""

    def __init__(self, tool: str, decision: Executed) -> None:
        super().__init__(tool, decision)
        self.tool, self.decision = tool, decision

    def __str__(self) -> str:
        return f"This call of {self.tool} was started before, and is not run again."


class Declined(LockgateError):
    """For a tool to raise when it has had no effect. No other error has its call's additions to counters given back."""


class ToolFailed(LockgateError):
    """A quarantined tool failed. The text is what the agent may see of its error."""


class Unreadable(LockgateError):
    """A quarantined tool ran, but its result could not be screened or read."""


class Withheld(LockgateError):
    """The tool ran, but the agent may not see its result or its error. `reason` says why."""

    def __init__(self, tool: str, reason: Reason) -> None:
        super().__init__(tool, reason)
        self.tool, self.reason = tool, reason

    def __str__(self) -> str:
        return f"{self.tool} ran, but its result is withheld: {self.reason['message']}"
