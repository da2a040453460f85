package lockgate

import (
	"net/http"
	"time"
)

// An Option changes how a [Client] or a [Run] sends its requests.
type Option func(*transport)

// WithTimeout sets how long an answer may take, on top of any wait. The default is 30 seconds.
func WithTimeout(timeout time.Duration) Option {
	return func(t *transport) { t.timeout = timeout }
}

// WithRetryFor sets how long a failed request is tried again. The default is 30 seconds.
func WithRetryFor(limit time.Duration) Option {
	return func(t *transport) { t.retryFor = limit }
}

// WithTransport replaces [http.DefaultTransport].
func WithTransport(roundTripper http.RoundTripper) Option {
	return func(t *transport) { t.client.Transport = roundTripper }
}

// WithCAFile names a file of PEM certificates to trust in place of the system's.
func WithCAFile(path string) Option {
	return func(t *transport) { t.caFile = path }
}

// WithPlainHTTP lets the token travel unencrypted beyond loopback.
func WithPlainHTTP() Option {
	return func(t *transport) { t.allowPlainHTTP = true }
}
