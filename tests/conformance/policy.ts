import { allow, ask, deny, number, policy, shape, tool, tools } from "./sdk/index.ts";
import type { Call, Context, Counter, Verdict } from "./sdk/index.ts";

let calls = 0;

const saw = (...parts: unknown[]) => deny("saw", `[${parts.join("|")}]`);

export default policy({ greeting: shape.string, fee: shape.decimal }, ({ greeting, fee }) =>
  tools(
    {
      pay: tool({ amount: shape.decimal }, ({ amount }) => saw(amount.plus(fee), amount.gt(fee))),
      spend: tool({ amount: shape.decimal }, ({ amount }, context) => {
        const spent: Counter = { scope: "run", key: "spent" };
        const total = context.totalDecimal(spent);
        if (total.plus(amount).gt(100)) return saw(total);
        context.add(spent, amount);
        return allow();
      }),
      local: tool({ zone: shape.string }, ({ zone }, context) => {
        const now = context.localTime(zone);
        return now.hour === 12 ? allow() : saw(now.date, now.hour, now.minute, now.weekday);
      }),
      order: tool({ items: shape.list(shape.object({ count: shape.integer })) }, ({ items }) => {
        const count = items.reduce((sum, item) => sum + item.count, 0);
        return count > 2 ? saw(count) : allow();
      }),
    },
    (call, context) => otherwise(greeting, call, context),
  ),
);

function otherwise(greeting: string, call: Call, context: Context): Verdict {
  calls += 1;
  const text = String(call.arguments.text);
  switch (call.tool) {
    case "run": {
      const attributes = [...context.attributes].map(([name, value]) => `${name}=${value};`).join("");
      return saw(attributes, context.nowMs, context.trustTier, context.autonomous, context.toolIsReadOnly);
    }
    case "declared":
      return saw(String(context.toolDeclaration.requires), context.hasAgent);
    case "permissions":
      return context.permissions.held.length > 0 ? saw(context.permissions.held[0], context.hasAgent) : allow();
    case "facts": {
      const { commands, urls, paths } = context.facts;
      const matches = `${context.matchPaths("src/").join(",")},`;
      return saw(commands[0].name, urls[0].host, paths[1].path, matches, context.toolIsReadOnly);
    }
    case "confinement":
      return saw(context.confined, ...context.facts.paths.map((path) => path.listed ?? false));
    case "count": {
      const run: Counter = { scope: "run", key: "k" };
      const tenant: Counter = { scope: "tenant", key: "k", keepSeconds: 60 };
      if (context.total(run) === 2) return saw(context.total(run), context.total(tenant));
      context.add(run, 1);
      context.add(tenant, 5);
      return allow();
    }
    case "echo":
      return saw(greeting, text);
    case "size":
      return saw(text.length);
    case "integer":
      return saw(number(call.arguments.value, "value") - 1);
    case "global":
      return calls === 1 ? allow() : saw("a global survived");
    case "ask":
      if (text === "crowd") return ask("many", "", { approvers: 17 });
      return text === "group"
        ? ask("for_group", "", { reviewer: { group: "ops" }, approvers: 16 })
        : ask("for_judge", "", { reviewer: "auto", fallback: "allow" });
    case "remember":
      return ask("offers", "", { remember: ["gh pr view", text] });
    case "wasi":
      console.log("printed é");
      return saw(Date.now() / 1000, crypto.getRandomValues(new Uint32Array(2)), Math.random());
    default:
      throw new Error("thrown on purpose");
  }
}
