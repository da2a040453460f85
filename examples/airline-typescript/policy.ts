/** What an airline's help-desk agent may do alone, and what needs a person. */

import { allow, ask, deny, policy, shape, tool, tools } from "./sdk/index.ts";
import type { Verdict } from "./sdk/index.ts";

const LIMITS = { certificate_allowed_up_to: shape.decimal, certificate_approvable_up_to: shape.decimal };
const text = shape.optional(shape.string);
const lookup = tool({}, allow);

function checkCabin(cabin: string | undefined): Verdict {
  return cabin === "business" ? ask("business_cabin", "business class needs approval") : allow();
}

export default policy(LIMITS, ({ certificate_allowed_up_to: allowed, certificate_approvable_up_to: approvable }) =>
  tools({
    calculate: lookup,
    get_reservation_details: lookup,
    get_user_details: lookup,
    list_all_airports: lookup,
    search_direct_flight: lookup,
    search_onestop_flight: lookup,
    think: lookup,
    transfer_to_human_agents: lookup,
    cancel_reservation: tool({}, () => ask("cancellation", "a cancellation needs approval")),
    update_reservation_passengers: tool({}, () => ask("passenger_change", "a change of passengers needs approval")),
    send_certificate: tool({ amount: shape.decimal }, ({ amount }) => {
      if (amount.lte(allowed)) return allow();
      if (amount.lte(approvable)) return ask("large_certificate", `a certificate over ${allowed} needs approval`);
      return deny("certificate_limit", `a certificate may be ${approvable} at most`);
    }),
    book_reservation: tool({ cabin: text }, ({ cabin }) => checkCabin(cabin)),
    update_reservation_flights: tool({ cabin: text, payment_id: text }, ({ cabin, payment_id }) =>
      payment_id?.startsWith("certificate_")
        ? deny("certificate_payment", "a certificate cannot pay for a change of flights")
        : checkCabin(cabin),
    ),
    update_reservation_baggages: tool({ nonfree_baggages: shape.optional(shape.number) }, ({ nonfree_baggages = 0 }) =>
      nonfree_baggages > 0 ? ask("paid_baggage", "paid baggage needs approval") : allow(),
    ),
  }),
);
