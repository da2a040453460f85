import { allow, ask, deny, number, policy, shape, tool, tools } from "./sdk/index.ts";
import { onResult, passResult, useHistory, useSelector, useTable, withhold } from "./sdk/index.ts";
import type { Call, Context, Counter, Decimal, ResultField, ResultVerdict, Verdict } from "./sdk/index.ts";

let calls = 0;

const PAYEE = shape.object({ status: shape.string, limit: shape.decimal });
const BILL = shape.object({ total: shape.decimal });
const SETTINGS = { greeting: shape.string, fee: shape.decimal, pattern: shape.optional(shape.string) };

const shown = (...parts: unknown[]) => `[${parts.join("|")}]`;
const saw = (...parts: unknown[]) => deny("saw", shown(...parts));
const places = (fields: readonly ResultField[]) => fields.map((found) => `${found.tool}.${found.field};`).join("");

export default policy(SETTINGS, ({ greeting, fee, pattern }) => {
  // Only settings with a pattern opt in, so that one module also shows what forgetting does.
  if (pattern !== undefined) {
    useHistory();
    useTable("payees");
    useSelector({ pattern });
  }
  onResult("fetch*", {}, (_, result) => {
    result.redact({ detector: "card_number" }, "card");
    return passResult();
  });
  onResult("fetch_case", { text: shape.string }, ({ text }, result) => {
    switch (text) {
      case "fields":
        result.redact({ field: "cvv" }, "cvv");
        result.redact({ field: "notes", pattern }, "phone");
        return passResult();
      case "show": {
        const total = result.valueAs(BILL).total.plus(fee);
        return withhold("saw", shown(total, result.failed, result.count({ detector: "iban" })));
      }
      case "nothing":
        return undefined as unknown as ResultVerdict;
      default:
        throw new Error(String(result.value));
    }
  });
  return tools(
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
      earlier: tool({ text: shape.string, amount: shape.decimal }, ({ text, amount }, context) => {
        const found = context.history({
          tools: ["fetch*"],
          outcomes: ["succeeded"],
          arguments: { text },
          result: { total: amount },
          withinSeconds: 60,
          limit: 1,
        });
        if (found.count === 0) return saw("none");
        const last = found.calls[0];
        const total = last.resultAs(BILL).total.plus(fee);
        return saw(found.count, found.calls.length, last.tool, last.outcome, last.atMs, total);
      }),
    },
    (call, context) => otherwise(greeting, fee, call, context),
  );
});

function otherwise(greeting: string, fee: Decimal, call: Call, context: Context): Verdict {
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
    case "row": {
      const payee = context.lookup("payees", text)?.valueAs(PAYEE);
      return payee ? saw(payee.status, payee.limit.plus(fee)) : saw("absent");
    }
    case "small":
      return context.lookup("payees", text)?.valueAs(PAYEE).limit.lt(10) ? allow() : saw("large");
    case "listed":
      return context.lookup("payees", text) ? saw("listed") : allow();
    case "reserve": {
      const held: Counter = { scope: "run", key: "held" };
      const tried: Counter = { scope: "run", key: "tried" };
      if (context.total(held) > 0) return saw(context.total(held), context.total(tried));
      context.add(held, 1);
      context.add(tried, 1);
      context.giveBackOnFailure(held);
      return allow();
    }
    case "fetch_case":
    case "fetch_mail":
      return allow();
    case "recent": {
      const recent = context.history({ withResults: false });
      return saw(recent.count, recent.calls[0].result !== undefined);
    }
    case "secrets": {
      const result = { label: "secret" };
      return saw(context.history({ result }).count, context.history({ result, orWithoutFields: true }).count);
    }
    case "origin": {
      const { origin, sources } = context.origin(text);
      return saw(origin, places(sources));
    }
    case "origins":
      return saw(context.originsIn(text).map(({ value, origin }) => `${value}=${origin};`).join(""));
    case "private":
      return saw(places(context.privateValues(text)));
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
