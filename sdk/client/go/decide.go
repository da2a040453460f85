package lockgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	// Under the idle limit of common proxies.
	holdMax = 25 * time.Second
	// A server that is stopping answers at once, and must not be asked in a tight loop.
	pause = 250 * time.Millisecond
)

var decisionFields = []string{"tool_call_id", "verdict", "source", "reason", "policy_digest", "seq"}

// Decide asks about a call, and waits up to wait for its card. Run the call only on [VerdictAllow].
func (r *Run) Decide(ctx context.Context, call Call, wait time.Duration) (*Decision, error) {
	answer, err := r.ask(ctx, "/calls", call, call, wait)
	if err != nil {
		return nil, err
	}
	return &answer.Decision, nil
}

// ask sends value until the answer is final or the wait is over.
func (r *Run) ask(
	ctx context.Context, route string, call Call, value any, wait time.Duration, alsoRequired ...string,
) (*Executed, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	required := append(alsoRequired, decisionFields...)
	for start := time.Now(); ; {
		held := min(max(wait-time.Since(start), 0), holdMax)
		path := fmt.Sprintf("%s%s?wait=%.3f", runPath(r.id), route, held.Seconds())
		answer, err := post[Executed](ctx, r.http, request{path: path, held: held}, json.RawMessage(body), required...)
		isOver := time.Since(start) >= wait

		var problem *ProblemError
		switch {
		case errors.As(err, &problem) && problem.Kind == "paused":
			if isOver {
				return nil, &PendingError{Tool: call.Tool}
			}
		case err != nil:
			return nil, err
		case answer.ToolCallID != call.ToolCallID || answer.Reason.Code == "":
			return nil, malformed()
		case answer.Verdict != VerdictRequireApproval || answer.ApprovalID == "" || isOver:
			return answer, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}
