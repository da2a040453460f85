"""Anthropic's, OpenAI's and Google's streaming formats, as far as an agent needs them to call a tool."""

import json
from itertools import takewhile


class Anthropic:
    path = "/v1/messages"

    def offers_tools(self, request):
        return bool(request.get("tools"))

    def news(self, request):
        return after_last(request["messages"], lambda message: message["role"] == "assistant")

    def events(self, call, number):
        if call:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAI:
    path = "/v1/responses"

    def offers_tools(self, request):
        return any(item.get("type") == "additional_tools" for item in request["input"])

    def news(self, request):
        return after_last(request["input"], lambda item: item.get("type") == "custom_tool_call")

    def events(self, call, number):
        if call:
            item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}"}},
        ]


class Google:
    path = ":streamGenerateContent"

    def offers_tools(self, request):
        return bool(request.get("tools"))

    def news(self, request):
        return after_last(request["contents"], lambda content: content["role"] == "model")

    def events(self, call, _number):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


FORMATS = Anthropic(), OpenAI(), Google()


def after_last(items, is_from_model):
    return list(takewhile(lambda item: not is_from_model(item), reversed(items)))[::-1]


def example_of(schema):
    """The least value that fits one of Google's response schemas."""
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema["type"].lower()
    if kind == "object":
        return {name: example_of(inner) for name, inner in schema["properties"].items()}
    return {"string": "none", "integer": 1, "number": 0, "boolean": False, "array": []}[kind]
