package lockgate

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	problemPrefix = "urn:lockgate:problem:"
	backoffFirst  = 100 * time.Millisecond
	backoffMax    = 5 * time.Second
)

// transport sends requests, and retries them.
type transport struct {
	client            *http.Client
	url, token        string
	timeout, retryFor time.Duration
	caFile            string
	allowPlainHTTP    bool
	// unusable is why no request can be sent, if the options were bad.
	unusable error
}

type request struct {
	path string
	// body is nil for the event stream.
	body []byte
	// once marks a request that is not idempotent.
	once bool
	// held is how long the server was asked to hold the request.
	held time.Duration
}

// transient is a failure that the same request may not meet again.
type transient struct {
	error
	didNothing bool
	retryAfter time.Duration
}

func newTransport(url, token string, options []Option) transport {
	// The token goes only where it was aimed, and only that place may answer.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t := transport{
		client:   &http.Client{CheckRedirect: stay},
		url:      strings.TrimRight(url, "/"),
		token:    strings.TrimSpace(token),
		timeout:  30 * time.Second,
		retryFor: 30 * time.Second,
	}
	for _, option := range options {
		option(&t)
	}
	if t.caFile != "" {
		t.client.Transport, t.unusable = trusting(t.client.Transport, t.caFile)
	}
	return t
}

// post sends value as the request's body, and decodes an answer that has the required fields.
func post[T any](ctx context.Context, t transport, r request, value any, required ...string) (_ *T, err error) {
	if r.body, err = json.Marshal(value); err != nil {
		return nil, err
	}
	var text []byte
	err = t.retrying(ctx, r, func() error {
		ctx, cancel := context.WithTimeout(ctx, t.timeout+r.held)
		defer cancel()
		response, err := t.open(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if text, err = io.ReadAll(response.Body); err != nil {
			return unreachable(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return decode[T](text, required...)
}

func (t transport) retrying(ctx context.Context, r request, attempt func() error) error {
	var deadline time.Time
	for backoff := backoffFirst; ; backoff = min(2*backoff, backoffMax) {
		err := attempt()
		failure, isTransient := err.(transient)
		if !isTransient {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(t.retryFor)
		}
		delay := max(failure.retryAfter, backoff/2+rand.N(backoff/2))
		if (r.once && !failure.didNothing) || delay > time.Until(deadline) {
			return failure.error
		}
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// open makes one try. The caller closes the body.
func (t transport) open(ctx context.Context, r request) (*http.Response, error) {
	if t.unusable != nil {
		return nil, t.unusable
	}
	method, accept := http.MethodPost, "application/json"
	if r.body == nil {
		method, accept = http.MethodGet, eventStream
	}
	sent, err := http.NewRequestWithContext(ctx, method, t.url+r.path, bytes.NewReader(r.body))
	if err != nil || (sent.URL.Scheme != "http" && sent.URL.Scheme != "https") {
		return nil, errors.New("the gate's URL must start with http:// or https:// and name a host")
	}
	if host := sent.URL.Hostname(); sent.URL.Scheme == "http" && !t.allowPlainHTTP && !isLoopback(host) {
		return nil, fmt.Errorf("plain HTTP to %s would expose the token: use https://, or WithPlainHTTP if the network itself is encrypted", host)
	}
	sent.Header = http.Header{
		"Authorization": {"Bearer " + t.token},
		"Accept":        {accept},
		"Content-Type":  {"application/json"},
	}
	response, err := t.client.Do(sent)
	if err != nil {
		return nil, unreachable(err)
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response, nil
}

func unreachable(err error) error {
	var untrusted *tls.CertificateVerificationError
	if errors.As(err, &untrusted) {
		return &UnavailableError{err}
	}
	var failed *net.OpError
	return transient{error: &UnavailableError{err}, didNothing: errors.As(err, &failed) && failed.Op == "dial"}
}

func refusal(response *http.Response) error {
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return unreachable(err)
	}
	var problem struct{ Type, Detail string }
	_ = json.Unmarshal(text, &problem) // What is not JSON is not the gate's, which the empty type shows.
	status := response.StatusCode
	kind, isOwn := strings.CutPrefix(problem.Type, problemPrefix)
	if isOwn {
		err = &ProblemError{status, kind, problem.Detail}
	} else {
		err = &UnavailableError{fmt.Errorf("something else answered %d", status)}
	}
	// A proxy's 502 is a lost answer. The gate's own says that a model or a tool has failed.
	if status == 429 || status == 503 || status == 504 || (status == 502 && !isOwn) {
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
		return transient{err, status == 429, time.Duration(seconds) * time.Second}
	}
	return err
}

func sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func runPath(runID string) string {
	return "/v1/runs/" + url.PathEscape(runID)
}
