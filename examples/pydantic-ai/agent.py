"""Usage: agent.py [MODEL]

A Pydantic AI support agent behind the refunds policy. It reads LOCKGATE_URL and LOCKGATE_TOKEN. With no MODEL, a script
plays the model, so that no key is needed.
"""

import os
import sys

import lockgate
from gated_toolset import GatedToolset
from pydantic_ai import Agent, FunctionToolset, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

TASK = "Order A-1 came broken. Refund customer c-17 the 40 for postage, the 250 for the goods, and 900 for the upset."

shop = FunctionToolset[None]()


@shop.tool_plain
def find_order(order: str) -> str:
    """Look up an order."""
    return f"{order}: a kettle for 250, and postage of 40"


@shop.tool_plain
def refund(customer: str, amount: int) -> str:
    """Refund a customer."""
    print(f"[bank] paid {amount} to {customer}")
    return f"refunded {amount}"


def scripted(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """Makes one call at a time, and then repeats what it was told."""
    calls = [ToolCallPart("find_order", {"order": "A-1"})]
    calls += [ToolCallPart("refund", {"customer": "c-17", "amount": amount}) for amount in (40, 250, 900)]
    told = [str(part.content) for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    return ModelResponse([calls[len(told)] if len(told) < len(calls) else TextPart("\n".join(told))])


def main() -> None:
    url = os.environ.get("LOCKGATE_URL", "http://127.0.0.1:8484")
    client = lockgate.Client(url, os.environ["LOCKGATE_TOKEN"])
    tools = [{"name": name, "inputSchema": tool.tool_def.parameters_json_schema} for name, tool in shop.tools.items()]
    created = client.create_run({"bundle": "refunds", "tools": tools})
    print(f"run {created['id']}; decide its cards with `lockgate approvals`", flush=True)
    try:
        gated = GatedToolset(shop, lockgate.Run(url, created["id"], created["token"]))
        agent = Agent(sys.argv[1] if sys.argv[1:] else FunctionModel(scripted), toolsets=[gated])
        print(agent.run_sync(TASK).output)
    finally:
        client.end_run(created["id"])


if __name__ == "__main__":
    main()
