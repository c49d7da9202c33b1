package login

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"slices"

	"merger/internal/base/option"
)

// harmlessTLS lists the options under "ssl." that are safe to ignore. They choose among Java's implementations, or
// apply only to brokers.
var harmlessTLS = []string{
	"protocol", "provider", "keymanager.algorithm", "trustmanager.algorithm",
	"secure.random.implementation", "client.auth",
}

// ReadTLS returns the TLS settings. r is the view of the options under "ssl.". An option that is invalid or not
// supported is recorded in r as an error.
func ReadTLS(r *option.Reader) *tls.Config {
	config := &tls.Config{MinVersion: readLowestVersion(r)}
	if trusted, key := readStore(r, "truststore.", "", "certificates"); key != "" {
		config.RootCAs = x509.NewCertPool()
		for _, certificate := range trusted.certificates {
			config.RootCAs.AddCert(certificate)
		}
		if len(trusted.certificates) == 0 {
			r.Fail(key, "give the certificate of the servers' authority", "holds no certificate")
		}
	}
	own, key := readStore(r, "keystore.", r.String("key.password", ""), "key", "certificate.chain")
	if own.key != nil && own.chain != nil {
		config.Certificates = []tls.Certificate{{Certificate: own.chain, PrivateKey: own.key}}
	} else if key != "" {
		r.Fail(key, "give the client's private key together with its certificate", "holds no key with a certificate")
	}
	if r.String("endpoint.identification.algorithm", "https") == "" {
		// As in Java, an empty algorithm turns off only the check of the host's name. Go can turn off only all checks
		// at once, so VerifyConnection checks the certificate chain again.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	rejectUnknown(r, harmlessTLS)
	return config
}

// readLowestVersion returns the lowest TLS version that 'ssl.enabled.protocols' allows, but never one below TLS 1.2.
func readLowestVersion(r *option.Reader) uint16 {
	const key = "enabled.protocols"
	enabled := r.List(key, ",")
	switch {
	case enabled == nil, slices.Contains(enabled, "TLSv1.2"):
		return tls.VersionTLS12
	case !slices.Contains(enabled, "TLSv1.3"):
		r.Fail(key, "add TLSv1.2 or TLSv1.3", "names no version that merger speaks")
	}
	return tls.VersionTLS13
}

// readStore reads a keystore or a truststore, whose options start with prefix. The store comes from the file in the
// option "location", or else from the options that the parameter inline names, which hold PEM text. It also returns the
// key of the option that supplied the store, or "" if none is set.
func readStore(r *option.Reader, prefix, keyPassword string, inline ...string) (s store, key string) {
	var data []byte
	for _, name := range inline {
		if text, set := r.Lookup(prefix + name); set {
			data = append(data, restorePEMLineBreaks(text)...)
			key = prefix + name
		}
	}
	r.Lookup(prefix + "type") // The option is accepted, but parseStore detects the type itself.
	password := r.String(prefix+"password", "")
	var err error
	if path, set := r.Lookup(prefix + "location"); set {
		key = prefix + "location"
		data, err = os.ReadFile(path)
	}
	if key != "" && err == nil {
		s, err = parseStore(data, password, keyPassword)
	}
	if errors.As(err, new(*os.PathError)) {
		r.Fail(key, "a relative path starts from the working directory", "cannot be read: %v", err)
	} else if err != nil {
		hint := "give a PEM, JKS or PKCS12 store, and check its password and 'ssl.key.password'"
		r.Fail(key, hint, "cannot be opened: %v", err)
	}
	return s, key
}
