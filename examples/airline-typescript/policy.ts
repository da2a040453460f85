/** What an airline's help-desk agent may do alone, and what needs a person. */

import { allow, ask, deny, number, policy } from "./sdk/index.ts";
import type { Call, Verdict } from "./sdk/index.ts";

const LOOKUPS = new Set([
  "calculate",
  "get_reservation_details",
  "get_user_details",
  "list_all_airports",
  "search_direct_flight",
  "search_onestop_flight",
  "think",
  "transfer_to_human_agents",
]);

function cabin(call: Call): Verdict {
  return call.arguments.cabin === "business" ? ask("business_cabin", "business class needs approval") : allow();
}

export default policy((limits: Record<string, unknown>) => {
  const allowed = number(limits.certificate_allowed_up_to, "certificate_allowed_up_to");
  const approvable = number(limits.certificate_approvable_up_to, "certificate_approvable_up_to");

  function certificate(amount: number): Verdict {
    if (amount <= allowed) return allow();
    if (amount <= approvable) return ask("large_certificate", `a certificate over ${allowed} needs approval`);
    return deny("certificate_limit", `a certificate may be ${approvable} at most`);
  }

  return (call) => {
    switch (call.tool) {
      case "cancel_reservation":
        return ask("cancellation", "a cancellation needs approval");
      case "update_reservation_passengers":
        return ask("passenger_change", "a change of passengers needs approval");
      case "send_certificate":
        return certificate(number(call.arguments.amount, "amount"));
      case "book_reservation":
        return cabin(call);
      case "update_reservation_flights":
        return String(call.arguments.payment_id).startsWith("certificate_")
          ? deny("certificate_payment", "a certificate cannot pay for a change of flights")
          : cabin(call);
      case "update_reservation_baggages":
        return number(call.arguments.nonfree_baggages ?? 0, "nonfree_baggages") > 0
          ? ask("paid_baggage", "paid baggage needs approval")
          : allow();
      default:
        return LOOKUPS.has(call.tool) ? allow() : deny("no_rule", `no rule covers \`${call.tool}\``);
    }
  };
});
