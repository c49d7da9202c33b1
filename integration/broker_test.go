//go:build interop

package integration

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

var killEvents = flag.Int("events", 400_000, "how many events the job has that is killed on a real broker")

// shortSessions is a broker property that lets instance groups use a timeout as short as one second.
const shortSessions = "group.min.session.timeout.ms=1000\n"

// startBroker starts a real broker for one test alone, which may then restart the broker or change its files.
func startBroker(t *testing.T, env ...string) *peer.Server {
	broker, err := peer.Kafka(t.Context(), t.TempDir(), env...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { broker.Kill() })
	return broker
}

// realBroker is a Kafka broker with three listeners.
type realBroker struct {
	// plain is the address of the listener without TLS or login.
	plain string
	// mutualTLS is the address of the listener that demands a client certificate.
	mutualTLS string
	// sasl is the address of the listener that demands a SASL login, over TLS.
	sasl string
	// secrets holds the certificates that the TLS listeners use and trust.
	secrets secrets
}

// sharedBroker serves all tests that only need their own topics and consumer groups.
var sharedBroker = shared[*realBroker]{start: func(t *testing.T, folder string) (*realBroker, func()) {
	l := newLakeIn(t, folder)
	port, err := peer.FreePorts()
	l.must(err)
	b := &realBroker{
		mutualTLS: fmt.Sprint("127.0.0.1:", port),
		sasl:      fmt.Sprint("127.0.0.1:", port+1),
		secrets:   *newSecrets(l),
	}
	server, err := peer.Kafka(context.Background(), filepath.Join(folder, "kafka"),
		"PEER_LISTENERS=SSL://"+b.mutualTLS+",SASL_SSL://"+b.sasl,
		"PEER_PROPERTIES="+shortSessions+secureListeners(&b.secrets))
	l.must(err)
	b.plain = server.Address
	return b, server.Kill
}}

// TestInteropKafka repeats on a real broker the tests that TestKafka runs on a fake.
func TestInteropKafka(t *testing.T) {
	t.Parallel()
	broker := sharedBroker.use(t)
	runKafkaTests(t, broker.plain)
	t.Run("logins", func(t *testing.T) {
		t.Parallel()
		testRealLogins(t, broker)
	})
}

// TestSlowKills repeats TestKills on a real broker, and also checks the table's totals with Flink.
func TestSlowKills(t *testing.T) {
	t.Parallel()
	l := newLakeOnDisk(t)
	want := killWide4(l, sharedBroker.use(t).plain, *killEvents)
	if got := l.flink(l.warehouse, wide4.Totals); got != want {
		t.Errorf("Paimon reads %s, want %s", got, want)
	}
}

// secureListeners returns the broker properties for the TLS and SASL listeners.
func secureListeners(s *secrets) string {
	const modules, prefix = "org.apache.kafka.common.security.", "listener.name.sasl_ssl."
	return strings.Join([]string{
		"ssl.keystore.type=PEM",
		"ssl.keystore.location=" + s.dir + "/broker.pem",
		"ssl.truststore.type=PEM",
		"ssl.truststore.location=" + s.dir + "/authority.pem",
		"listener.name.ssl.ssl.client.auth=required",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		prefix + "plain.sasl.jaas.config=" + modules + `plain.PlainLoginModule required user_reader="` +
			password + `";`,
		prefix + "scram-sha-256.sasl.jaas.config=" + modules + "scram.ScramLoginModule required;",
		prefix + "scram-sha-512.sasl.jaas.config=" + modules + "scram.ScramLoginModule required;",
		prefix + "oauthbearer.sasl.jaas.config=" + modules +
			`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}, "\n")
}

// testRealLogins tries the logins of TestLogins on a real broker. It adds the logins that the fake broker cannot check:
// OAuth tokens, and keystores that Java's keytool has written.
func testRealLogins(t *testing.T, broker *realBroker) {
	s := broker.secrets
	s.lake = s.inSubtest(t)
	k := newKafkaLake(t, broker.plain, "logins")
	k.send(amounts(0, 1, 2)...)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := k.admin.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: "reader", Mechanism: mechanism, Iterations: 4096, Password: password}})
		k.must(err)
		k.must(altered.Error())
	}
	for _, args := range []string{
		"-importkeystore -srckeystore client.p12 -srcstorepass @ -destkeystore java-client.jks -deststoretype JKS " +
			"-deststorepass @ -destkeypass @-key -srcalias 1",
		"-importkeystore -srckeystore client.p12 -srcstorepass @ -destkeystore java-client.p12 -deststorepass @",
		"-importcert -file authority.pem -keystore java-trust.jks -storetype JKS -storepass @",
		"-importcert -file authority.pem -keystore java-trust.p12 -storepass @",
	} {
		keytool := exec.CommandContext(t.Context(), "keytool",
			append(words(strings.ReplaceAll(args, "@", password)), "-noprompt")...)
		keytool.Dir = s.dir
		_, err := peer.Output(keytool)
		k.must(err)
	}
	// By default, a broker accepts unsigned tokens.
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none"}`)) + "." +
		encode(fmt.Appendf(nil, `{"sub":"reader","exp":%d}`, time.Now().Unix()+3600)) + "."
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret != password {
			http.Error(w, r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, token)
	}))
	defer endpoint.Close()
	oauth := func(url, secret string) []string {
		return s.sasl("OAUTHBEARER", `clientId="reader" clientSecret="`+secret+`"`,
			"sasl.oauthbearer.token.endpoint.url="+url)
	}

	k.tryLogins(broker.mutualTLS, append(s.mutualLogins(),
		attempt{"", s.stores("java-trust.p12", "java-client.p12")},
		attempt{"", append(s.stores("java-trust.jks", "java-client.jks"), "ssl.key.password="+password+"-key")},
	))
	k.tryLogins(broker.sasl, append(s.saslLogins(),
		attempt{"", oauth(endpoint.URL, password)},
		attempt{"", oauth("file://"+k.write("token", token+"\n"), "")},
		attempt{"401", oauth(endpoint.URL, password+"-wrong")},
	))
}
