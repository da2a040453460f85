"""What a call touches, as the host worked it out from its tool's declaration."""

from dataclasses import dataclass, field
from typing import Literal

Match = Literal["never", "maybe", "always"]


@dataclass(frozen=True)
class Variable:
    name: str
    value: str


@dataclass(frozen=True)
class Redirect:
    operator: str
    target: str


@dataclass(frozen=True)
class Command:
    name: str
    words: list[str]
    flags: list[str]
    operands: list[str]
    variables: list[Variable]
    redirects: list[Redirect]
    directories: list[str]
    effects: list[str]
    upstream: list[str]
    opaque: bool
    obeys: list[str] = field(default_factory=list)
    """The directories whose files could make it do more than its effects say."""
    signature: str | None = None
    """What it does, without what it does it to: `gh pr view`."""


@dataclass(frozen=True)
class Path:
    path: str
    access: str
    glob: bool
    recursive: bool
    workspace: bool
    secret: bool
    protected: bool
    command: int | None
    through: list[str] = field(default_factory=list)
    listed: bool = False
    """Only its name or size is looked at, and not what is in it."""
    root: bool = False
    """It is the root of the workspace or of a worktree, or a glob of all that is in one."""


@dataclass(frozen=True)
class Url:
    url: str
    scheme: str
    host: str
    port: int | None
    path: str
    command: int | None

    def is_within(self, domain: str) -> bool:
        """Whether the host is `domain` or beneath it, compared by label."""
        return f".{self.host}".endswith(f".{domain.lower().rstrip('.')}")


@dataclass(frozen=True)
class Facts:
    commands: list[Command]
    paths: list[Path]
    urls: list[Url]
    effects: list[str]
    opaque: str | None
    """Why the call may do more than the rest says. Do not allow it on their strength."""
    home: str | None = None
    """The home directory, if some path is outside the workspace."""
