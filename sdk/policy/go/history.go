package lockgate

import (
	"encoding/json"
	"time"
)

// HistoryQuery says which of the run's earlier calls to find. Each field that is not zero narrows the search.
type HistoryQuery struct {
	// Tools are names, in which a final * stands for any ending.
	Tools []string `json:"tools,omitzero"`
	// Outcomes are by default Allowed, Succeeded and Failed.
	Outcomes []Outcome `json:"outcomes,omitzero"`
	// Arguments and Result map paths such as "order.id" to the values that they must equal.
	Arguments map[string]any `json:"arguments,omitempty"`
	Result    map[string]any `json:"result,omitempty"`
	// Within is how long before this call one may have been made, rounded up to a second.
	Within time.Duration `json:"-"`
	// Limit is how many calls to list: 10 by default, and at most 1,000. All are counted.
	Limit int `json:"limit,omitempty"`
	// WithoutResults leaves the results out of the answer, which keeps its evidence small.
	WithoutResults bool `json:"-"`
	// OrWithoutFields lets a result that is only text, or was not kept, pass Result. Set it for a denial.
	OrWithoutFields bool `json:"or_without_fields,omitempty"`
}

func (q HistoryQuery) encode() ([]byte, error) {
	seconds := int64(q.Within / time.Second)
	if q.Within%time.Second > 0 {
		seconds++
	}
	return json.Marshal(struct {
		HistoryQuery
		WithinSeconds int64 `json:"within_seconds,omitempty"`
		WithResults   bool  `json:"with_results"`
	}{q, seconds, !q.WithoutResults})
}

// Outcome is what became of an earlier call.
type Outcome string

// The five outcomes. An Allowed call has no result yet.
const (
	Denied    Outcome = "denied"
	Asked     Outcome = "asked"
	Allowed   Outcome = "allowed"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
)

// EarlierCalls is the answer to a [HistoryQuery].
type EarlierCalls struct {
	// Count is how many calls matched, whatever the limit.
	Count int
	// Calls are the latest of them, latest first.
	Calls []EarlierCall
}

// EarlierCall is one of the run's earlier calls.
type EarlierCall struct {
	ID, Tool string
	// AtMilli is when it was made, as [time.UnixMilli] takes it.
	AtMilli int64 `json:"at_ms"`
	Outcome Outcome
	// Arguments and Result are for [Decode].
	Arguments, Result json.RawMessage
}

// Origin is a kind of text that a value can come from.
type Origin string

const (
	// Intent is the user's own words.
	Intent Origin = "intent"
	// Trusted is a field of a result that the operator declared trustworthy.
	Trusted Origin = "trusted"
	// Untrusted is any other part of a result.
	Untrusted Origin = "untrusted"
	// Nowhere is nothing that the run has seen.
	Nowhere Origin = "nowhere"
)

// IsTrustworthy reports whether the user or a trusted field named the value.
func (o Origin) IsTrustworthy() bool { return o == Intent || o == Trusted }

// Provenance says where a value came from.
type Provenance struct {
	Value  string
	Origin Origin
	// Sources are the results of that kind that it appears in.
	Sources []ResultField
	// Summary is the rest of a sentence about the value, such as "appears only in the text of bill.txt".
	Summary string
}

// ResultField is a field of an earlier call's result.
type ResultField struct{ Tool, Call, Field string }
