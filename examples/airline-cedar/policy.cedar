// What an airline's help-desk agent may do alone, and what needs a person.

@id("routine")
permit (
  principal,
  action in [
    Action::"book_reservation", Action::"calculate", Action::"cancel_reservation",
    Action::"get_reservation_details", Action::"get_user_details", Action::"list_all_airports",
    Action::"search_direct_flight", Action::"search_onestop_flight", Action::"send_certificate",
    Action::"think", Action::"transfer_to_human_agents", Action::"update_reservation_baggages",
    Action::"update_reservation_flights", Action::"update_reservation_passengers"
  ],
  resource
);

@id("cancellation")
@ask("a cancellation needs approval")
permit (principal, action == Action::"cancel_reservation", resource);

@id("passenger_change")
@ask("a change of passengers needs approval")
permit (principal, action == Action::"update_reservation_passengers", resource);

@id("large_certificate")
@ask("a certificate over 50 needs approval")
permit (principal, action == Action::"send_certificate", resource)
when { context.arguments.amount.greaterThan(decimal("50.0")) };

@id("business_cabin")
@ask("business class needs approval")
permit (principal, action in [Action::"book_reservation", Action::"update_reservation_flights"], resource)
when { context.arguments has cabin && context.arguments.cabin == "business" };

@id("paid_baggage")
@ask("paid baggage needs approval")
permit (principal, action == Action::"update_reservation_baggages", resource)
when { context.arguments has nonfree_baggages && context.arguments.nonfree_baggages > 0 };

@id("certificate_limit")
@reason("a certificate may be 150 at most")
forbid (principal, action == Action::"send_certificate", resource)
when { context.arguments.amount.greaterThan(decimal("150.0")) };

@id("certificate_payment")
@reason("a certificate cannot pay for a change of flights")
forbid (principal, action == Action::"update_reservation_flights", resource)
when { context.arguments has payment_id && context.arguments.payment_id like "certificate_*" };
