package lockgate

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
)

// trusting returns a copy of base, or of the default transport, that trusts only the certificates in caFile.
func trusting(base http.RoundTripper, caFile string) (http.RoundTripper, error) {
	if base == nil {
		base = http.DefaultTransport
	}
	plain, isPlain := base.(*http.Transport)
	if !isPlain {
		return nil, errors.New("WithCAFile needs the transport to be an *http.Transport")
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: expected PEM certificates", caFile)
	}
	own := plain.Clone()
	if own.TLSClientConfig == nil {
		own.TLSClientConfig = &tls.Config{}
	}
	own.TLSClientConfig.RootCAs = roots
	return own, nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
