package login

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"merger/internal/base/option"
)

const tokenTimeout = 30 * time.Second

// readOAuth gets tokens by the client-credentials grant, or from a file that something else keeps fresh. It is given
// the options below "sasl.", and those of the login module.
func readOAuth(r *option.Reader, jaas map[string]string) sasl.Mechanism {
	const urlKey = "oauthbearer.token.endpoint.url"
	url := r.Required(urlKey, "https://login.example.com/token")
	grant := clientcredentials.Config{
		TokenURL:     url,
		ClientID:     cmp.Or(r.String("oauthbearer.client.credentials.client.id", ""), jaas["clientId"]),
		ClientSecret: cmp.Or(r.String("oauthbearer.client.credentials.client.secret", ""), jaas["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(r.String("oauthbearer.scope", ""), jaas["scope"])),
	}
	assertion := r.Under("oauthbearer.assertion.")
	refuse(assertion, assertion.Keys(), "use a client's id and secret, or a token in a file",
		"belongs to the JWT bearer grant, which is not supported")

	var tokens oauth2.TokenSource
	if path, inFile := strings.CutPrefix(url, "file:"); inFile {
		tokens = tokenFile(strings.TrimPrefix(path, "//"))
	} else {
		if grant.ClientID == "" || grant.ClientSecret == "" {
			hint := `add clientId="…" clientSecret="${SECRET}" to 'properties.sasl.jaas.config'`
			r.Fail(urlKey, hint, "needs a client's id and secret")
		}
		client := HTTPClient(readEndpointTLS(r, jaas, url), tokenTimeout)
		tokens = oauth2.ReuseTokenSource(nil, tokenEndpoint{grant, client})
	}
	extensions := map[string]string{}
	for key, text := range jaas {
		if name, is := strings.CutPrefix(key, "extension_"); is {
			extensions[name] = text
		}
	}
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, err
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: extensions}, nil
	})
}

// readEndpointTLS reads the login module's own ssl.* options, which are for the token endpoint.
func readEndpointTLS(r *option.Reader, jaas map[string]string, url string) *tls.Config {
	module := option.NewReader(jaas).Under("ssl.")
	if !strings.HasPrefix(strings.ToLower(url), "https:") {
		refuse(module, module.Keys(), "give the token endpoint an https:// address",
			"asks for TLS, but the connection to the token endpoint would be plain text")
	}
	config := ReadTLS(module)
	if fault, failed := errors.AsType[*option.Error](module.Err()); failed {
		r.Fail("jaas.config", fault.Hint, "has an option that cannot be used: %s", fault.Cause())
	}
	return config
}

// tokenFile is a path that is read at each login.
type tokenFile string

func (path tokenFile) Token() (*oauth2.Token, error) {
	token, err := os.ReadFile(string(path))
	return &oauth2.Token{AccessToken: strings.TrimSpace(string(token))}, err
}

// tokenEndpoint asks for a new token each time.
type tokenEndpoint struct {
	grant  clientcredentials.Config
	client *http.Client
}

func (e tokenEndpoint) Token() (*oauth2.Token, error) {
	token, err := e.grant.Token(context.WithValue(context.Background(), oauth2.HTTPClient, e.client))
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is {
		// Its body may repeat the request.
		return nil, fmt.Errorf("the token endpoint answered %s", refusal.Response.Status)
	}
	if err != nil {
		return nil, err
	}
	if token.Expiry.IsZero() {
		// A reply need not say how long its token lasts. Such a token serves one login.
		token.Expiry = time.Now()
	}
	return token, nil
}
