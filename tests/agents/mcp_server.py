"""Usage: mcp_server.py FILE. An MCP server on standard input and output. FILE has each tool's JSON-RPC reply."""

import json
import sys
from pathlib import Path

replies: dict[str, dict[str, object]] = json.loads(Path(sys.argv[1]).read_text())
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}

for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case _ if "id" not in request:
            continue
        case "initialize":
            reply: dict[str, object] = {"result": HELLO}
        case "tools/list":
            reply = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in replies]}}
        case "tools/call":
            reply = replies[request["params"]["name"]]
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
