package login

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// store is what a keystore or a truststore holds.
type store struct {
	key any
	// chain goes with the key, and certificates are all that the store has.
	chain        [][]byte
	certificates []*x509.Certificate
}

func (s *store) add(der []byte, inChain bool) error {
	certificate, err := x509.ParseCertificate(der)
	s.certificates = append(s.certificates, certificate)
	if inChain {
		s.chain = append(s.chain, der)
	}
	return err
}

func parseStore(data []byte, password, keyPassword string) (s store, err error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		err = s.readJKS(data, password, cmp.Or(keyPassword, password))
	case bytes.Contains(data, []byte("-----BEGIN ")):
		err = s.readPEM(data, keyPassword)
	default:
		err = s.readPKCS12(data, password)
	}
	if err != nil {
		return store{}, err
	}
	return s, nil
}

func (s *store) readJKS(data []byte, password, keyPassword string) error {
	jks := keystore.New(keystore.WithOrderedAliases())
	if err := jks.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return err
	}
	var errs []error
	for _, alias := range jks.Aliases() {
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			errs = append(errs, s.add(entry.Certificate.Content, false))
		} else if s.key == nil {
			entry, err := jks.GetPrivateKeyEntry(alias, []byte(keyPassword))
			if err != nil {
				return err
			}
			s.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
			for _, certificate := range entry.CertificateChain {
				errs = append(errs, err, s.add(certificate.Content, true))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *store) readPKCS12(data []byte, password string) error {
	key, leaf, authorities, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		s.certificates, err = pkcs12.DecodeTrustStore(data, password)
		return err
	}
	s.key = key
	s.certificates = slices.Insert(authorities, 0, leaf)
	for _, certificate := range s.certificates {
		s.chain = append(s.chain, certificate.Raw)
	}
	return nil
}

func (s *store) readPEM(data []byte, keyPassword string) (err error) {
	for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "CERTIFICATE":
			err = s.add(block.Bytes, true)
		case "PRIVATE KEY":
			s.key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case "ENCRYPTED PRIVATE KEY":
			s.key, err = pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(keyPassword))
		case "RSA PRIVATE KEY":
			s.key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			s.key, err = x509.ParseECPrivateKey(block.Bytes)
		}
	}
	return err
}

var markerPattern = regexp.MustCompile(`-----(?:BEGIN|END) [A-Z ]+-----`)

// unfold gives PEM that was written inside an option, indented or on one line, the line breaks that Go's reader needs.
func unfold(text string) []byte {
	return []byte(markerPattern.ReplaceAllStringFunc(strings.Join(strings.Fields(text), " "), func(marker string) string {
		return "\n" + marker + "\n"
	}))
}
