// What an airline's help-desk agent may do alone, and what needs a person.
package main

import (
	"fmt"
	"strings"

	lockgate "policy/sdk"
)

type airline struct {
	Allowed    lockgate.Decimal `json:"certificate_allowed_up_to"`
	Approvable lockgate.Decimal `json:"certificate_approvable_up_to"`
}

type certificate struct {
	Amount lockgate.Decimal `json:"amount"`
}

type booking struct {
	Cabin string `json:"cabin,omitempty"`
}

type flightChange struct {
	booking
	PaymentID string `json:"payment_id,omitempty"`
}

type baggage struct {
	Paid float64 `json:"nonfree_baggages,omitempty"`
}

func (a *airline) sendCertificate(given certificate, _ lockgate.Context) (lockgate.Verdict, error) {
	switch {
	case given.Amount.GreaterThan(a.Approvable):
		return lockgate.Deny("certificate_limit", fmt.Sprintf("a certificate may be %s at most", a.Approvable)), nil
	case given.Amount.GreaterThan(a.Allowed):
		return lockgate.Ask("large_certificate", fmt.Sprintf("a certificate over %s needs approval", a.Allowed)), nil
	}
	return lockgate.Allow(), nil
}

func book(given booking, _ lockgate.Context) (lockgate.Verdict, error) {
	if given.Cabin == "business" {
		return lockgate.Ask("business_cabin", "business class needs approval"), nil
	}
	return lockgate.Allow(), nil
}

func changeFlights(given flightChange, context lockgate.Context) (lockgate.Verdict, error) {
	if strings.HasPrefix(given.PaymentID, "certificate_") {
		return lockgate.Deny("certificate_payment", "a certificate cannot pay for a change of flights"), nil
	}
	return book(given.booking, context)
}

func changeBaggage(given baggage, _ lockgate.Context) (lockgate.Verdict, error) {
	if given.Paid > 0 {
		return lockgate.Ask("paid_baggage", "paid baggage needs approval"), nil
	}
	return lockgate.Allow(), nil
}

func init() {
	policy := &airline{}
	lockgate.ExportTools(policy,
		lockgate.Answer("calculate", lockgate.Allow()),
		lockgate.Answer("get_reservation_details", lockgate.Allow()),
		lockgate.Answer("get_user_details", lockgate.Allow()),
		lockgate.Answer("list_all_airports", lockgate.Allow()),
		lockgate.Answer("search_direct_flight", lockgate.Allow()),
		lockgate.Answer("search_onestop_flight", lockgate.Allow()),
		lockgate.Answer("think", lockgate.Allow()),
		lockgate.Answer("transfer_to_human_agents", lockgate.Allow()),
		lockgate.Answer("cancel_reservation", lockgate.Ask("cancellation", "a cancellation needs approval")),
		lockgate.Answer("update_reservation_passengers",
			lockgate.Ask("passenger_change", "a change of passengers needs approval")),
		lockgate.On("send_certificate", policy.sendCertificate),
		lockgate.On("book_reservation", book),
		lockgate.On("update_reservation_flights", changeFlights),
		lockgate.On("update_reservation_baggages", changeBaggage),
	)
}

func main() {}
