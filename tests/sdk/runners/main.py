"""Carries out one order with the Python client. See tests/sdk/runner.py for the protocol."""

import asyncio
import json
import signal
import sys
import threading
from typing import Any

import lockgate

order = json.load(sys.stdin)
request, tool, wait = order["request"], order["tool"], order["wait_ms"] / 1000
options = {"timeout": order["timeout_ms"] / 1000, "retry_for": order["retry_for_ms"] / 1000}
options |= {name: order[name] for name in ("ca_file", "allow_plain_http") if name in order}


def say(**line: Any) -> None:
    print(json.dumps(line), flush=True)


def tamper() -> None:
    request["arguments"].update(order["tamper"])
    say(tampered=True)


def function(**arguments: Any) -> object:
    say(ran=arguments)
    if "fails" in tool:
        raise OSError(tool["fails"])
    if "declines" in tool:
        raise lockgate.Declined(tool["declines"])
    return tool["returns"]


async def async_function(**arguments: Any) -> Any:
    await asyncio.sleep(0)
    return function(**arguments)


def carry_out() -> Any:
    client = lockgate.Client(order["url"], order["token"], **options)
    run = lockgate.Run(order["url"], order["run"], order["token"], **options)
    match order["op"], "--async" in sys.argv:
        case "create_run", _:
            return client.create_run(request)
        case "post_intent", _:
            return client.post_intent(run.id, request)
        case "interrupt", _:
            return client.interrupt(run.id, request)
        case "end_run", _:
            return client.end_run(run.id)
        case "start_turn", _:
            return run.start_turn(request)
        case "send_message", _:
            return run.send_message(request)
        case "decide", _:
            return run.decide(request, wait=wait)
        case "execute", False:
            return run.execute(request, lambda arguments: function(**arguments), wait=wait)
        case "execute", True:
            return asyncio.run(run.execute_async(request, lambda arguments: async_function(**arguments), wait=wait))
        case "wrap", False:
            return run.wrap(request["tool"], function, wait=wait)(**request["arguments"])
        case "wrap", True:
            return asyncio.run(run.wrap(request["tool"], async_function, wait=wait)(**request["arguments"]))
        case "events", _:
            for event in run.events(after=request["after"]):
                say(event=event)
                if event["type"] == "run.ended":
                    return None
    raise ValueError(order["op"])


def causes(error: BaseException | None) -> list[str]:
    return [repr(error), *causes(error.__cause__), *causes(error.__context__)] if error else []


signal.signal(signal.SIGINT, signal.default_int_handler)
if order["tamper"]:
    signal.signal(signal.SIGUSR2, lambda *_: tamper())
try:
    say(value=carry_out())
except KeyboardInterrupt:
    # A request that outlived its caller would hold its thread here.
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    say(error="Cancelled", message="")
except Exception as error:
    name = type(error).__name__ if isinstance(error, lockgate.LockgateError) else "Own"
    details = {field: getattr(error, field, None) for field in ("kind", "decision")}
    say(error=name, message=str(error), causes=causes(error), **details)
