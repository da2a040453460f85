package lockgate

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"
)

// A ToolFunc runs a tool, and returns the text for the agent.
type ToolFunc[A any] func(ctx context.Context, arguments A) (string, error)

// Wrap returns the same function behind [Run.Execute]. Each use is a new call.
func Wrap[A any](run *Run, tool string, fn ToolFunc[A], wait time.Duration) ToolFunc[A] {
	// Decoded afresh, so that a field which the gate never saw does not reach the tool.
	decoded := func(ctx context.Context, text json.RawMessage) (string, error) {
		var arguments A
		if err := unmarshalExactly(text, &arguments); err != nil {
			return "", err
		}
		return fn(ctx, arguments)
	}
	return func(ctx context.Context, arguments A) (string, error) {
		return run.Execute(ctx, Call{ToolCallID: "call_" + rand.Text(), Tool: tool, Arguments: arguments}, decoded, wait)
	}
}

// Execute gives the call's arguments to fn if the gate allows that, at most once for a ToolCallID. It waits up
// to wait for a card. It returns the result of fn as the run's policies let the agent see it: as it is,
// redacted, or as the reader's extract.
func (r *Run) Execute(ctx context.Context, call Call, fn ToolFunc[json.RawMessage], wait time.Duration) (string, error) {
	// A copy, so that nothing done to the caller's values during the wait changes what runs.
	arguments, err := json.Marshal(call.Arguments)
	if err != nil {
		return "", err
	}
	if string(arguments) == "null" {
		arguments = []byte("{}")
	}
	call.Arguments = json.RawMessage(string(arguments))

	decision, err := r.claim(ctx, call, wait)
	if err != nil {
		return "", err
	}
	if decision.Quarantined {
		fn = recovering(fn)
	}
	result, failure := fn(ctx, arguments)
	text := result
	if failure != nil {
		text = failure.Error()
	}
	r.report(ctx, call, text, failure)
	if !decision.Quarantined {
		if decision.WantsResult {
			// This only tells the run's history. The agent may see the result whatever the answer.
			_, _ = r.screen(ctx, call, text, failure != nil)
		}
		return result, failure
	}
	shown, err := r.screen(ctx, call, text, failure != nil)
	if err == nil && failure != nil {
		// Only its text is screened, and the error itself may hold more.
		return "", &ToolFailedError{shown}
	}
	return shown, err
}

// claim succeeds only if the tool must be run now.
func (r *Run) claim(ctx context.Context, call Call, wait time.Duration) (*Executed, error) {
	claim := struct {
		Call
		Claim    bool   `json:"claim"`
		ClaimKey string `json:"claim_key"`
	}{call, true, rand.Text()}
	answer, err := r.ask(ctx, "/executions", call, claim, wait, "claimed", "execution")
	switch {
	case err != nil:
		return nil, err
	case answer.Verdict == VerdictRequireApproval:
		return nil, &PendingError{call.Tool, &answer.Decision}
	case answer.Verdict != VerdictAllow:
		return nil, &DeniedError{call.Tool, &answer.Decision}
	case !answer.Claimed:
		return nil, &AlreadyStartedError{call.Tool, answer}
	}
	return answer, nil
}

// recovering turns a panic into an error, because its value may quote what the tool read.
func recovering(fn ToolFunc[json.RawMessage]) ToolFunc[json.RawMessage] {
	return func(ctx context.Context, arguments json.RawMessage) (_ string, err error) {
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("%v", value)
			}
		}()
		return fn(ctx, arguments)
	}
}

// report outlives ctx: what has run belongs on the ledger, even if the caller has given up.
func (r *Run) report(ctx context.Context, call Call, text string, failure error) {
	path := runPath(r.id) + "/executions/" + url.PathEscape(call.ToolCallID) + "/end"
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
	report := map[string]any{"execution": ExecutionStatusSucceeded, "result_digest": digest}
	if failure != nil {
		report["execution"] = ExecutionStatusFailed
		// Any other error, such as a timeout, is no proof that the tool did nothing.
		if declined := new(DeclinedError); !errors.As(failure, &declined) {
			report["may_have_run"] = true
		}
	}
	// The tool has run, so an error here would invite a second run. The gate records the silence as ambiguous.
	_, _ = post[struct{}](context.WithoutCancel(ctx), r.http, request{path: path}, report)
}

// screened is the answer of the result route. With Quarantined, Text is the reader's extract.
type screened struct {
	Text        string
	Verdict     string
	Quarantined bool
	Reason      *Reason
}

// screen returns what the agent may see of text.
func (r *Run) screen(ctx context.Context, call Call, text string, failed bool) (string, error) {
	path := runPath(r.id) + "/calls/" + url.PathEscape(call.ToolCallID) + "/result"
	result := map[string]any{
		"tool": call.Tool, "arguments": call.Arguments, "site": call.Site, "result": text, "failed": failed,
	}
	answer, err := post[screened](ctx, r.http, request{path: path}, result, "text", "verdict", "quarantined")
	var problem *ProblemError
	switch {
	case errors.As(err, &problem):
		// Only the kind: a problem's detail might quote the result.
		return "", &UnreadableError{call.Tool, problem.Kind}
	case err != nil:
	case answer.Verdict == "pass" && !answer.Quarantined:
		return text, nil
	case answer.Verdict == "pass" || answer.Verdict == "redact":
		return answer.Text, nil
	case answer.Reason != nil:
		return "", &WithheldError{call.Tool, *answer.Reason}
	}
	return "", &UnreadableError{call.Tool, "unavailable"}
}
