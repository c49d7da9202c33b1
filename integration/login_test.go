package integration

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// secrets is a test's certificate authority, with the keys that it has signed. They are also files in the lake's
// directory: authority.pem, broker.pem, client.pem and client.p12.
type secrets struct {
	*lake
	authority    *x509.Certificate
	authorityKey *ecdsa.PrivateKey
	broker       tls.Certificate
	client       tls.Certificate
}

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// issue creates a key and a certificate, and saves them in the file NAME.pem. The first call creates the authority,
// which signs the certificates of later calls.
func (s *secrets) issue(name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  s.authority == nil,
		BasicConstraintsValid: true,
	}
	if template.IsCA {
		s.authority = template
		s.authorityKey = key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, s.authority, &key.PublicKey, s.authorityKey)
	s.must(err)
	leaf, err := x509.ParseCertificate(der)
	s.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	if template.IsCA {
		s.authority = leaf
		s.write(name+".pem", pemOf("CERTIFICATE", der))
	} else {
		s.write(name+".pem", pemOf("PRIVATE KEY", keyDER)+pemOf("CERTIFICATE", der))
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func newSecrets(l *lake) *secrets {
	s := &secrets{lake: l}
	// A second authority, which has signed neither key.
	(&secrets{lake: l}).issue("stranger")
	s.issue("authority")
	s.broker = s.issue("broker")
	s.client = s.issue("client")
	store, err := pkcs12.Modern.Encode(s.client.PrivateKey, s.client.Leaf, nil, password)
	s.must(err)
	s.write("client.p12", string(store))
	s.write("negative-serial.pem", pemOf("CERTIFICATE", s.withNegativeSerial())+pemOf("CERTIFICATE", s.authority.Raw))
	return s
}

// withNegativeSerial returns a certificate with a negative serial number, which Go refuses to create. The number is
// patched in after signing. That breaks the signature, but signatures in a truststore are not checked.
func (s *secrets) withNegativeSerial() []byte {
	serial := []byte("serial")
	template := &x509.Certificate{SerialNumber: new(big.Int).SetBytes(serial)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &s.authorityKey.PublicKey, s.authorityKey)
	s.must(err)
	der[bytes.Index(der, serial)] |= 0x80
	return der
}

// hungUp is a phrase of merger's error for a listener that closes the connection without giving a reason.
const hungUp = "cannot read from Kafka"

// attempt is one way to log in to a broker.
type attempt struct {
	// refusal is a phrase of the error that the job must end with. It is empty if the login must succeed.
	refusal string
	// properties holds Kafka client properties, as key=value.
	properties []string
}

// stores returns the properties for a TLS login with the given truststore and keystore files.
func (s *secrets) stores(trust, key string) []string {
	return []string{
		"security.protocol=SSL",
		"ssl.truststore.location=" + filepath.Join(s.dir, trust),
		"ssl.truststore.password=" + password,
		"ssl.keystore.location=" + filepath.Join(s.dir, key),
		"ssl.keystore.password=" + password,
	}
}

// mutualLogins returns attempts for a listener that demands a client certificate.
func (s *secrets) mutualLogins() []attempt {
	encrypted, err := pkcs8.MarshalPrivateKey(s.client.PrivateKey, []byte(password), nil)
	s.must(err)
	inline := []string{
		"security.protocol=SSL",
		"ssl.key.password=" + password,
		"ssl.keystore.key=" + pemOf("ENCRYPTED PRIVATE KEY", encrypted),
		"ssl.truststore.certificates=" + strings.ReplaceAll(pemOf("CERTIFICATE", s.authority.Raw), "\n", " "),
		"ssl.keystore.certificate.chain=" + strings.ReplaceAll(pemOf("CERTIFICATE", s.client.Leaf.Raw), "\n", "\n    "),
	}
	const anyHost = "ssl.endpoint.identification.algorithm="
	return []attempt{
		{"", s.stores("authority.pem", "client.pem")},
		{"", append(s.stores("authority.pem", "client.p12"), anyHost)},
		{"", inline},
		{"unknown authority", s.stores("stranger.pem", "client.pem")},
		{"unknown authority", append(s.stores("stranger.pem", "client.pem"), anyHost)},
		{hungUp, s.stores("authority.pem", "")[:2]},
		{"password", append(s.stores("authority.pem", "client.p12"), "ssl.keystore.password="+password+"-wrong")},
		{"holds no key", s.stores("authority.pem", "authority.pem")},
		{hungUp, nil},
		{"'properties.security.protocol' = 'SSL'", s.stores("authority.pem", "client.pem")[1:]},
		{"", s.stores("negative-serial.pem", "client.pem")},
	}
}

// sasl returns the properties for a SASL login over TLS. The parameter jaas holds the options of the login module.
func (s *secrets) sasl(mechanism, jaas string, more ...string) []string {
	return append(more, "security.protocol=SASL_SSL", "ssl.truststore.location="+filepath.Join(s.dir, "authority.pem"),
		"sasl.mechanism="+mechanism, "sasl.jaas.config=org.apache.flink.kafka.shaded.LoginModule required "+jaas+";")
}

// saslLogins returns attempts for a listener that demands a user name and a password.
func (s *secrets) saslLogins() (attempts []attempt) {
	for _, mechanism := range words("PLAIN SCRAM-SHA-256 SCRAM-SHA-512") {
		attempts = append(attempts, attempt{"", s.sasl(mechanism, `username="reader" password="`+password+`"`)},
			attempt{hungUp, s.sasl(mechanism, `username="reader" password="`+password+`-wrong"`)})
	}
	return append(attempts, attempt{"a username and a password", s.sasl("PLAIN", `password="`+password+`"`)})
}

// tryLogins runs a job for each attempt, through the given listener. The amounts in the topic must add up to 3.
func (k *kafkaLake) tryLogins(listener string, attempts []attempt) {
	for _, a := range attempts {
		options := earliest
		// merger retries a listener that hangs up until its timeout, so that timeout is made short. Other refusals keep
		// the default, since they may be slow to arrive on a busy machine.
		if a.refusal == hungUp {
			options += ", 'properties.default.api.timeout.ms' = '1500'"
		}
		for _, property := range a.properties {
			key, text, _ := strings.Cut(property, "=")
			options += fmt.Sprintf(", 'properties.%s' = '%s'", key, text)
		}
		fresh := &kafkaLake{lake: newLake(k.T), brokers: listener, topic: k.topic}
		job := fresh.command("run", fresh.job("t", options), "--until-caught-up", "--log-level", "debug")
		output, err := job.CombinedOutput()
		log := string(output)
		mustSucceed := a.refusal == ""
		if (err == nil) != mustSucceed || !strings.Contains(log, a.refusal) || strings.Contains(log, password) {
			k.Errorf("%.300q\nwant %q, got %v: %s", a.properties, a.refusal, err, log)
			continue
		}
		if mustSucceed {
			fresh.expect("SELECT n FROM t", "3")
		}
	}
}

func TestLogins(t *testing.T) {
	t.Parallel()
	s := newSecrets(newLake(t))
	trusted := x509.NewCertPool()
	trusted.AddCert(s.authority)
	for _, mutual := range []bool{true, false} {
		listener := &tls.Config{Certificates: []tls.Certificate{s.broker}, ClientCAs: trusted}
		options := []kfake.Opt{kfake.SeedTopics(2, "logins"), kfake.TLS(listener)}
		producer := []kgo.Opt{
			kgo.DialTLSConfig(&tls.Config{RootCAs: trusted, Certificates: []tls.Certificate{s.client}}),
		}
		attempts := s.mutualLogins()
		if mutual {
			listener.ClientAuth = tls.RequireAndVerifyClientCert
		} else {
			options = append(options, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password),
				kfake.Superuser("SCRAM-SHA-256", "reader", password),
				kfake.Superuser("SCRAM-SHA-512", "reader", password))
			producer = append(producer, kgo.SASL(plain.Auth{User: "reader", Pass: password}.AsMechanism()))
			attempts = s.saslLogins()
		}
		cluster := startFakeKafka(t, options...)
		k := &kafkaLake{lake: s.lake, brokers: cluster.ListenAddrs()[0], topic: "logins"}
		k.client = k.connect(producer...)
		k.send(amounts(0, 1, 2)...)
		k.tryLogins(k.brokers, attempts)
	}
}

func TestACertificateWithOnlyACommonName(t *testing.T) {
	t.Parallel()
	s := newSecrets(newLake(t))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, s.authority, s.broker.Leaf.PublicKey, s.authorityKey)
	s.must(err)
	listener := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: s.broker.PrivateKey}},
	}
	cluster := startFakeKafka(t, kfake.SeedTopics(2, "named"), kfake.TLS(listener))
	k := &kafkaLake{lake: s.lake, brokers: cluster.ListenAddrs()[0], topic: "named"}
	k.client = k.connect(kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	k.send(amounts(0, 1, 2)...)
	trusting := s.stores("authority.pem", "client.pem")
	k.tryLogins(k.brokers, []attempt{
		{"set 'ssl.endpoint.identification.algorithm' = ''", trusting},
		{"", append(trusting, "ssl.endpoint.identification.algorithm=")},
	})
}

func TestNoCommandIgnoresAPropertyThatMatters(t *testing.T) {
	t.Parallel()
	k := &kafkaLake{lake: newLake(t), brokers: "127.0.0.1:1", topic: "none"}
	for key, phrase := range map[string]string{
		"properties.ssl.keystore.location": "plain text",
		"properties.sasl.jaas.config":      "no login",
		"properties.interceptor.classes":   "Java code",
		"properties.value.deserializer":    "Java code",
		"properties.config.providers":      "Java code",
	} {
		job := k.job("t", earliest+", '"+key+"' = '"+password+"'")
		k.fails(2, []string{"run", job, "--group", "g"}, key, phrase)
		k.fails(0, []string{"init", "--brokers", k.brokers, "--topics", k.topic, "-D", key + "=" + password},
			key, phrase)
	}
}
