"""What an airline's help-desk agent may do alone, and what needs a person."""

from dataclasses import dataclass
from decimal import Decimal

from lockgate_policy import Verdict, allow, ask, deny, policy, tool

LOOKUPS = [
    "calculate",
    "get_reservation_details",
    "get_user_details",
    "list_all_airports",
    "search_direct_flight",
    "search_onestop_flight",
    "think",
    "transfer_to_human_agents",
]


@dataclass
class Certificate:
    amount: Decimal


@dataclass
class Booking:
    cabin: str = ""


@dataclass
class FlightChange(Booking):
    payment_id: str = ""


@dataclass
class Baggage:
    nonfree_baggages: float = 0


@policy
@dataclass
class Airline:
    certificate_allowed_up_to: Decimal
    certificate_approvable_up_to: Decimal

    @tool(*LOOKUPS)
    def look_up(self) -> Verdict:
        return allow()

    @tool("cancel_reservation")
    def cancel(self) -> Verdict:
        return ask("cancellation", "a cancellation needs approval")

    @tool("update_reservation_passengers")
    def change_passengers(self) -> Verdict:
        return ask("passenger_change", "a change of passengers needs approval")

    @tool("send_certificate")
    def send_certificate(self, given: Certificate) -> Verdict:
        if given.amount <= self.certificate_allowed_up_to:
            return allow()
        if given.amount <= self.certificate_approvable_up_to:
            return ask("large_certificate", f"a certificate over {self.certificate_allowed_up_to} needs approval")
        return deny("certificate_limit", f"a certificate may be {self.certificate_approvable_up_to} at most")

    @tool("book_reservation")
    def book(self, given: Booking) -> Verdict:
        return ask("business_cabin", "business class needs approval") if given.cabin == "business" else allow()

    @tool("update_reservation_flights")
    def change_flights(self, given: FlightChange) -> Verdict:
        if given.payment_id.startswith("certificate_"):
            return deny("certificate_payment", "a certificate cannot pay for a change of flights")
        return self.book(given)

    @tool("update_reservation_baggages")
    def change_baggage(self, given: Baggage) -> Verdict:
        return ask("paid_baggage", "paid baggage needs approval") if given.nonfree_baggages > 0 else allow()
