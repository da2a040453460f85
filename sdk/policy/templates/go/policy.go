package main

import (
	"fmt"

	lockgate "policy/sdk"
)

type refunds struct {
	AskAbove lockgate.Decimal `json:"ask_above"`
	Limit    lockgate.Decimal `json:"limit"`
}

type refund struct {
	Amount lockgate.Decimal `json:"amount"`
}

func (r *refunds) refund(given refund, _ lockgate.Context) (lockgate.Verdict, error) {
	switch {
	case given.Amount.GreaterThan(r.Limit):
		return lockgate.Deny("refund_limit", fmt.Sprintf("a refund may be %s at most", r.Limit)), nil
	case given.Amount.GreaterThan(r.AskAbove):
		return lockgate.Ask("large_refund", fmt.Sprintf("a refund of %s", given.Amount)), nil
	}
	return lockgate.Allow(), nil
}

func init() {
	policy := &refunds{}
	// A tool that is not named here is denied.
	lockgate.ExportTools(policy,
		lockgate.Answer("find_order", lockgate.Allow()),
		lockgate.On("refund", policy.refund),
	)
}

func main() {}
