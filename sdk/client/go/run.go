package lockgate

import "context"

// A Run gates one run's calls, with the run's own token. It is safe for concurrent use.
type Run struct {
	id   string
	http transport
}

// OpenRun returns a handle on a run that [Client.CreateRun] made. It sends nothing.
func OpenRun(url, runID, token string, options ...Option) *Run {
	return &Run{runID, newTransport(url, token, options)}
}

// ID returns the run's id.
func (r *Run) ID() string { return r.id }

// StartTurn starts work on a queued message, or another attempt at one.
func (r *Run) StartTurn(ctx context.Context, turn NewTurn) (*Turn, error) {
	return post[Turn](ctx, r.http, request{path: runPath(r.id) + "/turns"}, turn, "id")
}

// SendMessage delegates to another thread, or reports back to one.
func (r *Run) SendMessage(ctx context.Context, message Message) (*Posted, error) {
	return post[Posted](ctx, r.http, request{path: runPath(r.id) + "/messages"}, message, "seq")
}
