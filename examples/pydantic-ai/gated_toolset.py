"""Puts Lockgate in front of any Pydantic AI toolset."""

from dataclasses import dataclass
from typing import Any

import lockgate
from lockgate.types import Call
from pydantic_ai import RunContext, ToolFailed
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python


@dataclass
class GatedToolset(WrapperToolset[None]):
    run: lockgate.Run

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[None], tool: ToolsetTool[None]
    ) -> Any:
        async def run_tool(arguments: dict[str, Any]) -> Any:
            return await self.wrapped.call_tool(name, tool.args_validator.validate_python(arguments), ctx, tool)

        # With the model's own id, a conversation that is replayed does not run its tools again.
        assert ctx.tool_call_id
        call: Call = {"tool_call_id": ctx.tool_call_id, "tool": name, "arguments": to_jsonable_python(tool_args)}
        try:
            return await self.run.execute_async(call, run_tool)
        except lockgate.LockgateError as error:
            raise ToolFailed(str(error)) from error
