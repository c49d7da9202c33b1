package login

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"merger/internal/base/option"
)

// readerOf returns an option.Reader for properties that are written as key=value and separated by |.
func readerOf(properties string) *option.Reader {
	values := map[string]string{}
	for property := range strings.SplitSeq(properties, "|") {
		key, text, _ := strings.Cut(property, "=")
		values[key] = text
	}
	return option.NewReader(values)
}

const (
	plainLogin = `sasl.mechanism=PLAIN|sasl.jaas.config=m required username="u" password="p";`
	oauthLogin = `security.protocol=SASL_SSL|sasl.mechanism=OAUTHBEARER|sasl.oauthbearer.token.endpoint.url=%s|` +
		`sasl.jaas.config=m required clientId="u" clientSecret="p" %s;`
)

func TestSecurityPropertiesTakeEffectOrAreRefused(t *testing.T) {
	for _, c := range []struct{ properties, key, want string }{
		{"ssl.truststore.location=x", "ssl.truststore.location", "= 'SSL'"},
		{"SSL.ca.location=x|security.protocol=PLAINTEXT", "SSL.ca.location", "plain text"},
		{plainLogin, "sasl.jaas.config", "= 'SASL_PLAINTEXT'"},
		{plainLogin + "|security.protocol=SSL", "sasl.jaas.config", "= 'SASL_SSL'"},
		{plainLogin + "|security.protocol=SASL_PLAINTEXT|ssl.protocol=TLSv1.3", "ssl.protocol", "= 'SASL_SSL'"},
		{"bootstrap.servers=a:1,SASL_SSL://b:1", "bootstrap.servers", "= 'SASL_SSL'"},
		{"security.protocol=SSL|ssl.ca.location=x", "ssl.ca.location", "not supported"},
		{"security.protocol=SSL|ssl.cipher.suites=x", "ssl.cipher.suites", "not supported"},
		{"security.protocol=SSL|ssl.truststore.locaton=x", "ssl.truststore.locaton", "did you mean"},
		{"security.protocol=SSL|ssl.enabled.protocols=TLSv1.1", "ssl.enabled.protocols", "TLSv1.2"},
		{plainLogin + "|security.protocol=SASL_SSL|sasl.login.class=com.example.Login", "sasl.login.class",
			"Java code"},
		{fmt.Sprintf(oauthLogin, "http://127.0.0.1:1", `ssl.truststore.location="x"`), "sasl.jaas.config",
			"plain text"},
		{fmt.Sprintf(oauthLogin, "https://127.0.0.1:1", `ssl.truststore.location="x"`), "sasl.jaas.config",
			"cannot be read"},
	} {
		r := readerOf(c.properties)
		Read(r)
		if got := fmt.Sprint(r.Err()); !strings.HasPrefix(got, "'"+c.key+"' ") || !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s, want %q about %s", c.properties, got, c.want, c.key)
		}
	}
}

func TestOrdinaryPropertiesAreAccepted(t *testing.T) {
	for _, properties := range []string{
		"bootstrap.servers=PLAINTEXT://a:1,INTERNAL://b:1",
		"bootstrap.servers=SSL://a:1|security.protocol=SSL|ssl.protocol=TLSv1.2|ssl.enabled.protocols=TLSv1.2,TLSv1.1",
		plainLogin + "|security.protocol=SASL_SSL|ssl.endpoint.identification.algorithm=https|" +
			"sasl.kerberos.service.name=kafka",
	} {
		r := readerOf(properties)
		Read(r)
		if r.Err() != nil {
			t.Errorf("%s gives %v", properties, r.Err())
		}
	}
	if ReadTLS(readerOf("enabled.protocols=TLSv1.3")).MinVersion != tls.VersionTLS13 {
		t.Error("TLS 1.2 is spoken although it is not enabled")
	}
}

// This also tests the ssl.* options inside 'sasl.jaas.config', without which the endpoint's certificate is not trusted.
func TestATokenIsReusedOnlyIfItsLifetimeIsKnown(t *testing.T) {
	for lifetime, wantSecond := range map[string]string{`,"expires_in":3600`: "token-1", "": "token-2"} {
		var issued atomic.Int64
		endpoint := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"token-%d"%s}`, issued.Add(1), lifetime)
		}))
		defer endpoint.Close()
		truststore := filepath.Join(t.TempDir(), "endpoint.pem")
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: endpoint.Certificate().Raw})
		if err := os.WriteFile(truststore, certificate, 0o600); err != nil {
			t.Fatal(err)
		}
		r := readerOf(fmt.Sprintf(oauthLogin, endpoint.URL, fmt.Sprintf("ssl.truststore.location=%q", truststore)))
		mechanism := readSASL(r.Under("sasl."))
		for _, want := range []string{"token-1", wantSecond} {
			_, message, err := mechanism.Authenticate(t.Context(), "broker")
			if r.Err() != nil || err != nil || !strings.Contains(string(message), want) {
				t.Errorf("the login is %q, want %s: %v, %v", message, want, r.Err(), err)
			}
		}
	}
}

func TestNoRedirectLeadsOutOfTLS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a request has come in plain text")
	}))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusTemporaryRedirect))
	defer secure.Close()
	trusted := x509.NewCertPool()
	trusted.AddCert(secure.Certificate())
	_, err := HTTPClient(&tls.Config{RootCAs: trusted}, time.Minute).Get(secure.URL)
	if !strings.Contains(fmt.Sprint(err), "plain text") {
		t.Errorf("got %v", err)
	}
}
