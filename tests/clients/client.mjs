// The official TypeScript client, with the same lines and arguments as client.py.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [revision, target, ...rest] = process.argv.slice(2);
const print = (value) => console.log(JSON.stringify(value));
const onprogress = ({ message }) => message === "running" || print({ progress: message });

const mode = revision === "legacy" ? revision : { pin: revision };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
    : new StdioClientTransport({ command: target, args: rest, env: process.env }),
);
for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  print(call.name ? await client.callTool(call, { onprogress }) : (await client.listTools()).tools.map((tool) => tool.name));
}
await client.close();
