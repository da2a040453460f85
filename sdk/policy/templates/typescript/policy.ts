import { allow, ask, deny, policy, shape, tool, tools } from "./sdk/index.ts";

export default policy({ ask_above: shape.decimal, limit: shape.decimal }, (settings) =>
  // A tool that is not named here is denied.
  tools({
    find_order: tool({}, allow),
    refund: tool({ amount: shape.decimal }, ({ amount }) => {
      if (amount.gt(settings.limit)) return deny("refund_limit", `a refund may be ${settings.limit} at most`);
      if (amount.gt(settings.ask_above)) return ask("large_refund", `a refund of ${amount}`);
      return allow();
    }),
  }),
);
