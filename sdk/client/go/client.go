// Package lockgate is a client for Lockgate, the gate for an AI agent's tool calls.
package lockgate

import "context"

// A Client creates and steers runs, with the admin token or a member's. The agent must not have that token.
type Client struct {
	http transport
}

// NewClient returns a client of the server at url.
func NewClient(url, token string, options ...Option) *Client {
	return &Client{newTransport(url, token, options)}
}

// CreateRun creates a run. Give the answer's ID and Token to [OpenRun].
func (c *Client) CreateRun(ctx context.Context, run NewRun) (*RunCreated, error) {
	return post[RunCreated](ctx, c.http, request{path: "/v1/runs", once: true}, run, "id", "token")
}

// PostIntent tells the judge, and policies that ask where a value came from, what the user asked for.
func (c *Client) PostIntent(ctx context.Context, runID string, intent Intent) (*Posted, error) {
	return post[Posted](ctx, c.http, request{path: runPath(runID) + "/intent"}, intent, "seq")
}

// Interrupt stops the live turn of one thread, or of all.
func (c *Client) Interrupt(ctx context.Context, runID string, interrupt Interrupt) (*Interrupted, error) {
	// A second one could stop a turn that began after the first.
	return post[Interrupted](ctx, c.http, request{path: runPath(runID) + "/interrupt", once: true}, interrupt, "threads")
}

// EndRun closes a run's cards, and denies its later calls.
func (c *Client) EndRun(ctx context.Context, runID string) error {
	_, err := post[struct{}](ctx, c.http, request{path: runPath(runID) + "/end"}, struct{}{}, "id")
	return err
}
