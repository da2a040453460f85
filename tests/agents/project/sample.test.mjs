import assert from "node:assert";
import { once } from "node:events";
import { createServer } from "node:http";
import test from "node:test";

test("a server of its own answers", async (context) => {
  const server = createServer((_, response) => response.end("hello")).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await once(server, "listening");
  const response = await fetch(`http://127.0.0.1:${server.address().port}`);
  assert.equal(await response.text(), "hello");
});
