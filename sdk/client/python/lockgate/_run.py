"""What an agent's harness does, with the run's own token."""

import functools
import inspect
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeVar, cast, overload

from ._cancel import Cancel, in_thread
from ._decide import decide
from ._events import follow
from ._execution import Execution
from ._http import File, Http, having, run_path
from ._json import encode
from .types import Call, Decision, Message, NewTurn, Posted, Turn

P = ParamSpec("P")
R = TypeVar("R")

# How long a card lives, unless its run says otherwise.
WAIT_SECONDS = 600


class Run:
    """Gates one run's calls. It can be shared between threads.

    `timeout` is how many seconds an answer may take on top of any wait, and `retry_for` how long a failed request
    is tried again. `ca_file` and `allow_plain_http` are as for a `Client`.
    """

    def __init__(
        self,
        url: str,
        run_id: str,
        token: str,
        *,
        timeout: float = 30,
        retry_for: float = 30,
        ca_file: File | None = None,
        allow_plain_http: bool = False,
    ) -> None:
        self.id = run_id
        self._http, self._path = Http(url, token, timeout, retry_for, ca_file, allow_plain_http), run_path(run_id)

    def decide(self, call: Call, *, wait: float = 0) -> Decision:
        """Asks about a call, and waits up to `wait` seconds for its card. Run it only on the verdict `allow`."""
        return cast(Decision, decide(self._http, f"{self._path}/calls", call, wait, Cancel()))

    def execute(self, call: Call, function: Callable[[dict[str, Any]], R], *, wait: float = WAIT_SECONDS) -> R | str:
        """Gives the call's arguments to `function` if the gate allows that, at most once for a `tool_call_id`.

        Returns its result as the run's policies let the agent see it: as it is, redacted, or as the reader's extract.
        A redacted result that was not a string comes back as plain JSON values.
        """
        execution, cancel = Execution(self._http, self._path, call), Cancel()
        arguments = execution.claim(wait, cancel)
        try:
            result = function(arguments)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("the tool returned a coroutine: use `execute_async`, or wrap an `async def`")
        except Exception as error:
            failure = error
        else:
            return execution.succeed(result, cancel)
        raise execution.fail(failure, cancel)

    async def execute_async(
        self, call: Call, function: Callable[[dict[str, Any]], Awaitable[R]], *, wait: float = WAIT_SECONDS
    ) -> R | str:
        """`execute` for asyncio. Cancelling it ends the wait."""
        execution = Execution(self._http, self._path, call)
        arguments = await in_thread(lambda cancel: execution.claim(wait, cancel))
        try:
            result = await function(arguments)
        except Exception as error:
            failure = error
        else:
            return await in_thread(lambda cancel: execution.succeed(result, cancel))
        raise await in_thread(lambda cancel: execution.fail(failure, cancel))

    @overload
    def wrap(
        self, tool: str, function: Callable[P, Coroutine[Any, Any, R]], *, wait: float = ...
    ) -> Callable[P, Coroutine[Any, Any, R | str]]: ...

    @overload
    def wrap(self, tool: str, function: Callable[P, R], *, wait: float = ...) -> Callable[P, R | str]: ...

    def wrap(self, tool: str, function: Callable[..., Any], *, wait: float = WAIT_SECONDS) -> Callable[..., Any]:
        """The same function behind `execute`. Each use is a new call, whose arguments are the parameters given."""
        signature = inspect.signature(function)
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        if {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL} & set(kinds.values()):
            raise TypeError(f"every parameter of {tool} must be one that can be given by name")

        def new_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
            signature.bind(*args, **kwargs)
            arguments = dict(zip(kinds, args)) | kwargs
            return {"tool_call_id": f"call_{secrets.token_hex(16)}", "tool": tool, "arguments": arguments}

        @functools.wraps(function)
        def gated(*args: Any, **kwargs: Any) -> Any:
            return self.execute(new_call(args, kwargs), lambda arguments: function(**arguments), wait=wait)

        @functools.wraps(function)
        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            return await self.execute_async(new_call(args, kwargs), lambda arguments: function(**arguments), wait=wait)

        return gated_async if inspect.iscoroutinefunction(function) else gated

    def events(self, *, after: int = 0) -> Generator[dict[str, Any], None, None]:
        """Each event with a `seq` above `after`, once and in order, until you stop reading."""
        return follow(self._http, self._path, after)

    def start_turn(self, turn: NewTurn) -> Turn:
        """Starts work on a queued message, or another attempt at one."""
        return cast(Turn, having(self._http.post(f"{self._path}/turns", encode(turn)), id=int))

    def send_message(self, message: Message) -> Posted:
        """Delegates to another thread, or reports back to one."""
        return cast(Posted, having(self._http.post(f"{self._path}/messages", encode(message)), seq=int))
