// What an airline's help-desk agent may do alone, and what needs a person.
package main

import (
	"fmt"
	"strings"

	lockgate "policy/sdk"
)

type airline struct {
	Allowed    float64 `json:"certificate_allowed_up_to"`
	Approvable float64 `json:"certificate_approvable_up_to"`
}

type arguments struct {
	Amount    float64 `json:"amount"`
	Cabin     string  `json:"cabin"`
	PaymentID string  `json:"payment_id"`
	PaidBags  float64 `json:"nonfree_baggages"`
}

func (a *airline) Evaluate(call lockgate.Call, _ lockgate.Context) (lockgate.Verdict, error) {
	switch call.Tool {
	case "calculate", "get_reservation_details", "get_user_details", "list_all_airports",
		"search_direct_flight", "search_onestop_flight", "think", "transfer_to_human_agents":
		return lockgate.Allow(), nil
	case "cancel_reservation":
		return lockgate.Ask("cancellation", "a cancellation needs approval"), nil
	case "update_reservation_passengers":
		return lockgate.Ask("passenger_change", "a change of passengers needs approval"), nil
	case "send_certificate", "book_reservation", "update_reservation_flights", "update_reservation_baggages":
		given, err := lockgate.Arguments[arguments](call)
		return a.judge(call.Tool, given), err
	}
	return lockgate.Deny("no_rule", fmt.Sprintf("no rule covers `%s`", call.Tool)), nil
}

func (a *airline) judge(tool string, given arguments) lockgate.Verdict {
	changesFlights := tool == "update_reservation_flights"
	switch {
	case tool == "send_certificate" && given.Amount > a.Approvable:
		return lockgate.Deny("certificate_limit", fmt.Sprintf("a certificate may be %v at most", a.Approvable))
	case tool == "send_certificate" && given.Amount > a.Allowed:
		return lockgate.Ask("large_certificate", fmt.Sprintf("a certificate over %v needs approval", a.Allowed))
	case changesFlights && strings.HasPrefix(given.PaymentID, "certificate_"):
		return lockgate.Deny("certificate_payment", "a certificate cannot pay for a change of flights")
	case (changesFlights || tool == "book_reservation") && given.Cabin == "business":
		return lockgate.Ask("business_cabin", "business class needs approval")
	case tool == "update_reservation_baggages" && given.PaidBags > 0:
		return lockgate.Ask("paid_baggage", "paid baggage needs approval")
	}
	return lockgate.Allow()
}

func init() { lockgate.Export(&airline{}) }

func main() {}
