package main

import (
	"fmt"

	lockgate "policy/sdk"
)

type refunds struct {
	AskAbove int `json:"ask_above"`
	Limit    int `json:"limit"`
}

func (r *refunds) Evaluate(call lockgate.Call, _ lockgate.Context) (lockgate.Verdict, error) {
	if call.Tool != "refund" {
		return lockgate.Allow(), nil
	}
	refund, err := lockgate.Arguments[struct{ Amount int }](call)
	switch {
	case err != nil:
		return lockgate.Verdict{}, err
	case refund.Amount > r.Limit:
		return lockgate.Deny("refund_limit", fmt.Sprintf("a refund may be %d at most", r.Limit)), nil
	case refund.Amount > r.AskAbove:
		return lockgate.Ask("large_refund", fmt.Sprintf("a refund of %d", refund.Amount)), nil
	}
	return lockgate.Allow(), nil
}

func init() { lockgate.Export(&refunds{}) }

func main() {}
