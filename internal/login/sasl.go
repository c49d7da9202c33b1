package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"merger/internal/option"
)

const tokenTimeout = 30 * time.Second

func readSASL(r *option.Reader) sasl.Mechanism {
	mechanism := r.Enum("mechanism", "GSSAPI", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
	jaas := parseJAAS(r.String("jaas.config", ""))
	for _, key := range []string{"login.callback.handler.class", "client.callback.handler.class"} {
		if class, set := r.Lookup(key); set && !strings.Contains(class, "org.apache.kafka.") {
			r.Fail(key, "use a login that Kafka's own client has", "names Java code, which merger cannot run")
		}
	}
	switch mechanism {
	case "GSSAPI":
		r.Fail("mechanism", "set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
			"is GSSAPI, also by default, and Kerberos is not supported")
	case "OAUTHBEARER":
		return readOAuth(r.Under("oauthbearer."), jaas)
	}
	if jaas["username"] == "" || jaas["password"] == "" {
		r.Fail("jaas.config", `write it as '…LoginModule required username="name" password="${PASSWORD}";'`, "must give a username and a password")
	}
	auth := scram.Auth{User: jaas["username"], Pass: jaas["password"], IsToken: jaas["tokenauth"] == "true"}
	switch mechanism {
	case "SCRAM-SHA-256":
		return auth.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return auth.AsSha512Mechanism()
	}
	return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism()
}

var (
	jaasPattern   = regexp.MustCompile(`(?s)([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	escapePattern = regexp.MustCompile(`(?s)\\(.)`)
)

// parseJAAS returns the options of a login module. Its class says nothing that the mechanism does not.
func parseJAAS(text string) map[string]string {
	options := map[string]string{}
	for _, found := range jaasPattern.FindAllStringSubmatch(text, -1) {
		options[found[1]] = escapePattern.ReplaceAllString(found[2]+found[3], "$1") + found[4]
	}
	return options
}

// readOAuth gets tokens by the client-credentials grant, or from a file that something else keeps fresh.
func readOAuth(r *option.Reader, jaas map[string]string) sasl.Mechanism {
	url := r.Required("token.endpoint.url", "https://login.example.com/token")
	grant := clientcredentials.Config{
		TokenURL:     url,
		ClientID:     cmp.Or(r.String("client.credentials.client.id", ""), jaas["clientId"]),
		ClientSecret: cmp.Or(r.String("client.credentials.client.secret", ""), jaas["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(r.String("scope", ""), jaas["scope"])),
	}
	extensions := map[string]string{}
	for key, text := range jaas {
		if name, is := strings.CutPrefix(key, "extension_"); is {
			extensions[name] = text
		}
	}
	path, inFile := strings.CutPrefix(url, "file:")
	if !inFile && (grant.ClientID == "" || grant.ClientSecret == "") {
		r.Fail("token.endpoint.url", `add clientId="…" clientSecret="${SECRET}" to 'properties.sasl.jaas.config'`, "needs a client's id and secret")
	}
	tokens := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		if inFile {
			token, err := os.ReadFile(strings.TrimPrefix(path, "//"))
			return oauth.Auth{Token: strings.TrimSpace(string(token)), Extensions: extensions}, err
		}
		token, err := tokens.Token()
		if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is {
			// Its body may repeat the request.
			return oauth.Auth{}, fmt.Errorf("the token endpoint answered %s", refusal.Response.Status)
		} else if err != nil {
			return oauth.Auth{}, err
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: extensions}, nil
	})
}
