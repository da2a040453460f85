"""A client for Lockgate, the gate for an AI agent's tool calls."""

from . import types
from ._client import Client
from ._errors import (
    AlreadyStarted,
    Declined,
    Denied,
    LockgateError,
    Pending,
    Problem,
    ToolFailed,
    Unavailable,
    Unreadable,
    Withheld,
)
from ._run import Run

__all__ = [
    "AlreadyStarted",
    "Client",
    "Declined",
    "Denied",
    "LockgateError",
    "Pending",
    "Problem",
    "Run",
    "ToolFailed",
    "Unavailable",
    "Unreadable",
    "Withheld",
    "types",
]
