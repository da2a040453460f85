// Written by `lockgate init opencode`. It puts each tool call to Lockgate. An error blocks the call.
import { spawn } from "node:child_process";

const HOOK = "";

function ask(event) {
  return new Promise((resolve, reject) => {
    const hook = spawn("/bin/sh", ["-c", HOOK], { cwd: event.cwd });
    const output = [];
    const errors = [];
    hook.stdout.on("data", (chunk) => output.push(chunk));
    hook.stderr.on("data", (chunk) => errors.push(chunk));
    hook.on("error", reject);
    // Its exit code says why it did not read its input.
    hook.stdin.on("error", () => {});
    hook.on("close", (code) => {
      if (code === 0) resolve(Buffer.concat(output).toString());
      else reject(new Error(Buffer.concat(errors).toString()));
    });
    hook.stdin.end(JSON.stringify(event));
  });
}

export const Lockgate = async ({ directory }) => ({
  "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
    const event = { session_id: sessionID, tool_use_id: callID, cwd: directory, tool_name: tool, tool_input: args };
    const answer = JSON.parse(await ask(event));
    if (answer.decision !== "allow") throw new Error(answer.reason);
    Object.assign(args, answer.hookSpecificOutput?.tool_input);
  },
});
