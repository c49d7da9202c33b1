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

// store holds the contents of a keystore (the client's key and certificate) or a truststore (trusted certificates).
type store struct {
	// key is the private key, or nil.
	key any
	// chain holds the certificate chain of key, in DER.
	chain [][]byte
	// certificates holds all certificates in the store, including those of chain.
	certificates []*x509.Certificate
}

// add parses a certificate and adds it to the store. inChain says whether it belongs to the key's chain.
func (s *store) add(der []byte, inChain bool) error {
	certificate, err := x509.ParseCertificate(der)
	s.certificates = append(s.certificates, certificate)
	if inChain {
		s.chain = append(s.chain, der)
	}
	return err
}

// parseStore parses a store in JKS, PEM or PKCS #12. It tells the format from the contents.
func parseStore(data []byte, password, keyPassword string) (s store, err error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")): // The magic number of JKS.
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

// readJKS reads all trusted certificates and the first private key of a Java KeyStore.
func (s *store) readJKS(data []byte, password, keyPassword string) error {
	jks := keystore.New(keystore.WithOrderedAliases())
	if err := jks.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return err
	}
	var errs []error
	for _, alias := range jks.Aliases() {
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			errs = append(errs, s.add(entry.Certificate.Content, false))
			continue
		}
		if s.key != nil {
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, []byte(keyPassword))
		if err != nil {
			return err
		}
		s.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		errs = append(errs, err)
		for _, certificate := range entry.CertificateChain {
			errs = append(errs, s.add(certificate.Content, true))
		}
	}
	return errors.Join(errs...)
}

// readPKCS12 reads the data as a key with its chain, or failing that, as a truststore.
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

func (s *store) readPEM(data []byte, keyPassword string) error {
	for {
		block, rest := pem.Decode(data)
		if block == nil {
			return nil
		}
		if err := s.addPEMBlock(block, keyPassword); err != nil {
			return err
		}
		data = rest
	}
}

// addPEMBlock adds a certificate or a private key to the store. It ignores blocks of any other type.
func (s *store) addPEMBlock(block *pem.Block, keyPassword string) (err error) {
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
	return err
}

var markerPattern = regexp.MustCompile(`-----(?:BEGIN|END) [A-Z ]+-----`)

// restorePEMLineBreaks puts each BEGIN and END marker on a line of its own, as Go's PEM parser requires. PEM that is
// written inside an SQL option is often indented, or all on one line.
func restorePEMLineBreaks(text string) []byte {
	oneLine := strings.Join(strings.Fields(text), " ")
	return []byte(markerPattern.ReplaceAllString(oneLine, "\n$0\n"))
}
