package login

import (
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Explain gives the error of a connection its causes and a way out, where the library's own words would mislead.
func Explain(err error) error {
	if errors.As(err, new(*kgo.ErrFirstReadEOF)) {
		return hangUp{err}
	}
	mismatch, is := errors.AsType[x509.HostnameError](err)
	if is && mismatch.Certificate.DNSNames == nil && mismatch.Certificate.IPAddresses == nil {
		return fmt.Errorf("%w; the certificate has only a common name, so issue one with %s as a subject "+
			"alternative name, or set 'ssl.endpoint.identification.algorithm' = '' to accept any host that its "+
			"authority has signed for", err, mismatch.Host)
	}
	return err
}

// hangUp is a connection that a broker has closed before its first answer. The client blames TLS or SASL for that.
type hangUp struct{ cause error }

func (hangUp) Error() string {
	return "the broker closed the connection without an answer: it may be starting, stopping or at its limit of " +
		"connections, or its listener may expect another 'properties.security.protocol'"
}

func (h hangUp) Unwrap() error { return h.cause }
