// Written by `lockgate init opencode`. It puts each tool call to Lockgate. An error blocks the call.
import { spawn } from "node:child_process";

const HOOK = "";
const WITHHELD = "Lockgate: the tool ran, but its result could not be screened, and is withheld.";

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

export const Lockgate = async ({ directory }) => {
  // The calls whose results Lockgate is to see, and for each whether it is "quarantined" or only "wanted".
  const awaited = new Map();
  const eventOf = ({ tool, sessionID, callID }, args) => ({
    session_id: sessionID,
    tool_use_id: callID,
    cwd: directory,
    tool_name: tool,
    tool_input: args,
  });
  return {
    "tool.execute.before": async (call, { args }) => {
      const answer = JSON.parse(await ask({ ...eventOf(call, args), reports_results: true }));
      if (answer.decision !== "allow") throw new Error(answer.reason);
      Object.assign(args, answer.hookSpecificOutput?.tool_input);
      if (answer.result) awaited.set(call.callID, answer.result);
      else awaited.delete(call.callID);
    },
    "tool.execute.after": async (call, result) => {
      if (!awaited.has(call.callID) || !result) return;
      const { output } = await ask({ ...eventOf(call, call.args), hook_event_name: "PostToolUse", tool_response: result })
        .then(JSON.parse)
        .catch(() => ({ output: awaited.get(call.callID) === "quarantined" ? WITHHELD : null }));
      if (output !== null) Object.assign(result, { output, attachments: undefined });
    },
    // The model would be sent what an interrupted command had printed, which no hook has seen.
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const { callID, state } of messages.flatMap((message) => message.parts)) {
        if (awaited.get(callID) === "quarantined" && state.metadata?.interrupted) state.metadata.output = WITHHELD;
      }
    },
  };
};
