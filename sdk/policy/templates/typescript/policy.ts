import { allow, ask, deny, number, policy } from "./sdk/index.ts";

export default policy((settings: Record<string, unknown>) => {
  const askAbove = number(settings.ask_above, "ask_above");
  const limit = number(settings.limit, "limit");

  return (call) => {
    if (call.tool !== "refund") return allow();
    const amount = number(call.arguments.amount, "amount");
    if (amount > limit) return deny("refund_limit", `a refund may be ${limit} at most`);
    if (amount > askAbove) return ask("large_refund", `a refund of ${amount}`);
    return allow();
  };
});
