package lockgate

import "slices"

// Verdict is made by [Allow], [Deny] or [Ask]. The zero value denies.
type Verdict struct {
	kind          verdictKind
	code, message string
	group         *string
	auto, lenient bool
	approvers     uint32
	// A pointer, so that verdicts can be compared.
	remember *[]string
}

type verdictKind uint8

const (
	unset verdictKind = iota
	allows
	denies
	asks
)

// Allow means no objection. Another policy may still be stricter.
func Allow() Verdict {
	return Verdict{kind: allows}
}

// Deny takes a constant code of 1 to 64 of a-z0-9_.-, which reaches the ledger, and a message,
// which does not.
func Deny(code, message string) Verdict {
	return Verdict{kind: denies, code: code, message: message}
}

// Ask asks any approver. An autonomous run is denied.
func Ask(code, message string) Verdict {
	return Verdict{kind: asks, code: code, message: message, approvers: 1}
}

// Group asks a member of that group.
func (v Verdict) Group(name string) Verdict {
	v.group, v.auto = &name, false
	return v
}

// Approvers asks that many different people: 1 to 16, and only 1 with [Verdict.Auto].
func (v Verdict) Approvers(count uint32) Verdict {
	v.approvers = count
	return v
}

// Auto asks a model judge first, where the host has one.
func (v Verdict) Auto() Verdict {
	v.group, v.auto = nil, true
	return v
}

// Remember lets an approver have the answer remembered, as up to 16 rules that a person can read,
// such as "gh pr view". Together they must cover all that is being asked.
func (v Verdict) Remember(rules ...string) Verdict {
	rules = slices.Clone(rules)
	v.remember = &rules
	return v
}

// OrAllow allows the call in an autonomous run.
func (v Verdict) OrAllow() Verdict {
	v.lenient = true
	return v
}
