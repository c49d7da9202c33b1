package login

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

	"merger/internal/option"
)

// ReadTLS reads the options below "ssl.".
func ReadTLS(r *option.Reader) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if trusted, key := readStore(r, "truststore.", "", "certificates"); key != "" {
		config.RootCAs = x509.NewCertPool()
		for _, certificate := range trusted.certificates {
			config.RootCAs.AddCert(certificate)
		}
		if len(trusted.certificates) == 0 {
			r.Fail(key, "give the certificate of the servers' authority", "holds no certificate")
		}
	}
	if own, key := readStore(r, "keystore.", r.String("key.password", ""), "key", "certificate.chain"); own.key != nil && own.chain != nil {
		config.Certificates = []tls.Certificate{{Certificate: own.chain, PrivateKey: own.key}}
	} else if key != "" {
		r.Fail(key, "give the client's private key together with its certificate", "holds no key with a certificate")
	}
	if r.String("endpoint.identification.algorithm", "https") == "" {
		// As in Java, this leaves out only the check of the host's name.
		config.InsecureSkipVerify, config.VerifyConnection = true, func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config
}

// readStore reads a store from its file, or from the options that hold it as PEM. It also returns the option that gave
// it, or "".
func readStore(r *option.Reader, prefix, keyPassword string, inline ...string) (s store, key string) {
	var data []byte
	for _, name := range inline {
		if text, set := r.Lookup(prefix + name); set {
			data, key = append(data, unfold(text)...), prefix+name
		}
	}
	r.Lookup(prefix + "type") // The contents tell it.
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
		r.Fail(key, "give a PEM, JKS or PKCS12 store, and check its password and 'properties.ssl.key.password'", "cannot be opened: %v", err)
	}
	return s, key
}
