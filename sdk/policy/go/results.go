package lockgate

import (
	"encoding/json"
	"reflect"
	"strings"
)

// Result is what an allowed call returned, before the agent sees it.
type Result interface {
	// JSON is its value, or else its text as a JSON string, for [Decode].
	JSON() json.RawMessage
	// Failed reports whether the result is an error.
	Failed() bool
	// Count is how often the selector finds something.
	Count(selector Selector) int
	// Redact has all that the selector finds replaced, if the result is passed. The code is as a denial's.
	Redact(selector Selector, code string)
}

// Selector finds parts of a result: a field, a pattern or a detector, or a field and one of the
// others within it.
type Selector struct {
	// Field is a path such as "card.number", at any depth.
	Field string `json:"field,omitempty"`
	// Pattern is a regular expression, which the host runs.
	Pattern  string   `json:"pattern,omitempty"`
	Detector Detector `json:"detector,omitempty"`
}

// Detector names a kind of value that the host can find.
type Detector string

// The built-in detectors.
const (
	CardNumber Detector = "card_number"
	IBAN       Detector = "iban"
	Credential Detector = "credential"
)

// ResultVerdict is made by [PassResult] or [Withhold]. The zero value withholds.
type ResultVerdict struct{ verdict Verdict }

// PassResult lets the agent see the result, with each redaction that was asked for.
func PassResult() ResultVerdict { return ResultVerdict{Allow()} }

// Withhold gives the agent the message in place of the result, so do not quote the result in it.
func Withhold(code, message string) ResultVerdict { return ResultVerdict{Deny(code, message)} }

// resultPlaces has each call of OnResult, so that a handler which is never exported can be refused.
var resultPlaces []place

// OnResult screens what a tool returns, where a final * stands for any ending. It reads the call's
// arguments as [On] does: use struct{} for none. Each handler that names a tool screens its results,
// and an error or a panic withholds.
func OnResult[T any](tool string, handle func(arguments T, result Result, context Context) (ResultVerdict, error)) Handler {
	read, at := argumentsReader[T](), caller()
	resultPlaces = append(resultPlaces, at)
	screen := func(call Call, result Result, context Context) (ResultVerdict, error) {
		arguments, err := read(call)
		if err != nil {
			return ResultVerdict{}, err
		}
		return handle(arguments, result, context)
	}
	return Handler{tool: tool, place: at, reads: reflect.TypeFor[T](), screen: screen}
}

func (p toolPolicy) screenResult(call Call, result Result, context Context) (Verdict, error) {
	verdict := Deny("no_rule", "no rule covers the results of `"+call.Tool+"`")
	for _, handler := range p.resultHandlers {
		start, isFamily := strings.CutSuffix(handler.tool, "*")
		if call.Tool != handler.tool && !(isFamily && strings.HasPrefix(call.Tool, start)) {
			continue
		}
		answer, err := handler.screen(call, result, context)
		if verdict = answer.verdict; err != nil || verdict.kind != allows {
			return verdict, err
		}
	}
	return verdict, nil
}
