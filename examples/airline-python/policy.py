"""What an airline's help-desk agent may do alone, and what needs a person."""

from dataclasses import dataclass

from lockgate_policy import Call, Context, Verdict, allow, ask, deny, policy

LOOKUPS = {
    "calculate",
    "get_reservation_details",
    "get_user_details",
    "list_all_airports",
    "search_direct_flight",
    "search_onestop_flight",
    "think",
    "transfer_to_human_agents",
}


@policy
@dataclass
class Airline:
    certificate_allowed_up_to: float
    certificate_approvable_up_to: float

    def evaluate(self, call: Call, context: Context) -> Verdict:
        match call.tool:
            case tool if tool in LOOKUPS:
                return allow()
            case "cancel_reservation":
                return ask("cancellation", "a cancellation needs approval")
            case "update_reservation_passengers":
                return ask("passenger_change", "a change of passengers needs approval")
            case "send_certificate":
                return self.certificate(call.arguments["amount"])
            case "update_reservation_flights" if call.arguments.get("payment_id", "").startswith("certificate_"):
                return deny("certificate_payment", "a certificate cannot pay for a change of flights")
            case "book_reservation" | "update_reservation_flights":
                is_business = call.arguments.get("cabin") == "business"
                return ask("business_cabin", "business class needs approval") if is_business else allow()
            case "update_reservation_baggages":
                is_paid = call.arguments.get("nonfree_baggages", 0) > 0
                return ask("paid_baggage", "paid baggage needs approval") if is_paid else allow()
            case other:
                return deny("no_rule", f"no rule covers `{other}`")

    def certificate(self, amount: float) -> Verdict:
        if amount <= self.certificate_allowed_up_to:
            return allow()
        if amount <= self.certificate_approvable_up_to:
            return ask("large_certificate", f"a certificate over {self.certificate_allowed_up_to} needs approval")
        return deny("certificate_limit", f"a certificate may be {self.certificate_approvable_up_to} at most")
