"""The official Python client. Each line in is a call, or {} for the list, and each line out a notice or a result.

Usage: client.py REVISION (URL TOKEN | COMMAND...)
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def report(_progress, _total, message):
    if message != "running":
        print(json.dumps({"progress": message}), flush=True)


async def main(revision, target, *rest):
    if target.startswith("http"):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}, timeout=120, trust_env=False)
        server = streamable_http_client(target, http_client=http)
    else:
        server = StdioServerParameters(command=target, args=list(rest), env=dict(os.environ))
    async with Client(server, mode=revision) as client:
        assert (client.protocol_version == "2026-07-28") == (revision != "legacy")
        while line := await asyncio.to_thread(sys.stdin.readline):
            if call := json.loads(line):
                result = await client.call_tool(call["name"], call["arguments"], progress_callback=report)
                print(result.model_dump_json(by_alias=True), flush=True)
            else:
                listed = await client.list_tools(cache_mode="bypass")
                print(json.dumps([tool.name for tool in listed.tools]), flush=True)


asyncio.run(main(*sys.argv[1:]))
