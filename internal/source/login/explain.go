package login

import (
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Explain replaces or extends a connection error whose original text would mislead, adding the likely causes and what
// to do. It returns any other error unchanged.
func Explain(err error) error {
	if errors.As(err, new(*kgo.ErrFirstReadEOF)) {
		return hangUpError{err}
	}
	mismatch, is := errors.AsType[x509.HostnameError](err)
	if is && mismatch.Certificate.DNSNames == nil && mismatch.Certificate.IPAddresses == nil {
		return fmt.Errorf("%w; the certificate has only a common name, so issue one with %s as a subject "+
			"alternative name, or set 'ssl.endpoint.identification.algorithm' = '' to accept any host that its "+
			"authority has signed for", err, mismatch.Host)
	}
	return err
}

// hangUpError reports that a broker closed a connection before its first answer. The Kafka client's own message blames
// only TLS or SASL.
type hangUpError struct{ cause error }

func (hangUpError) Error() string {
	return "the broker closed the connection without an answer: it may be starting, stopping or at its limit of " +
		"connections, or its listener may expect another 'properties.security.protocol'"
}

func (h hangUpError) Unwrap() error { return h.cause }
