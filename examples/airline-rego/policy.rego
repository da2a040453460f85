# What an airline's help-desk agent may do alone, and what needs a person.
package airline

harmless := {
	"calculate", "get_reservation_details", "get_user_details", "list_all_airports",
	"search_direct_flight", "search_onestop_flight", "think", "transfer_to_human_agents",
}

verdict := "allow" if {
	input.tool in harmless
} else := {"verdict": "deny", "code": "certificate_limit", "message": "a certificate may be 150 at most"} if {
	input.tool == "send_certificate"
	input.arguments.amount > 150
} else := {"verdict": "deny", "code": "certificate_payment", "message": "a certificate cannot pay for a change of flights"} if {
	input.tool == "update_reservation_flights"
	startswith(input.arguments.payment_id, "certificate_")
} else := {"verdict": "require_approval", "code": concern} if {
	concern
} else := "allow" if {
	input.tool in {"book_reservation", "send_certificate", "update_reservation_baggages", "update_reservation_flights"}
}

concern := "cancellation" if {
	input.tool == "cancel_reservation"
} else := "passenger_change" if {
	input.tool == "update_reservation_passengers"
} else := "large_certificate" if {
	input.tool == "send_certificate"
	input.arguments.amount > 50
} else := "paid_baggage" if {
	input.tool == "update_reservation_baggages"
	input.arguments.nonfree_baggages > 0
} else := "business_cabin" if {
	input.tool in {"book_reservation", "update_reservation_flights"}
	input.arguments.cabin == "business"
}
