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

// readOAuth returns the OAUTHBEARER mechanism. It gets tokens by OAuth's client-credentials grant. If the endpoint is a
// file: URL, it reads the tokens from that file instead. Another process must keep the file up to date.
//
// r is the view of the options under "sasl.", and jaas holds the options inside 'sasl.jaas.config'.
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
	reject(assertion, assertion.Keys(), "use a client's id and secret, or a token in a file",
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

// readEndpointTLS returns the TLS settings for the token endpoint. They come from the ssl.* options inside
// 'sasl.jaas.config', and are separate from the brokers' settings.
func readEndpointTLS(r *option.Reader, jaas map[string]string, url string) *tls.Config {
	module := option.NewReader(jaas).Under("ssl.")
	if !strings.HasPrefix(strings.ToLower(url), "https:") {
		reject(module, module.Keys(), "give the token endpoint an https:// address",
			"asks for TLS, but the connection to the token endpoint would be plain text")
	}
	config := ReadTLS(module)
	if optionErr, failed := errors.AsType[*option.Error](module.Err()); failed {
		r.Fail("jaas.config", optionErr.Hint, "has an option that cannot be used: %s", optionErr.Cause())
	}
	return config
}

// tokenFile is an oauth2.TokenSource that reads the token from a file at each login.
type tokenFile string

func (path tokenFile) Token() (*oauth2.Token, error) {
	token, err := os.ReadFile(string(path))
	return &oauth2.Token{AccessToken: strings.TrimSpace(string(token))}, err
}

// tokenEndpoint is an oauth2.TokenSource that requests a new token at each call.
type tokenEndpoint struct {
	grant  clientcredentials.Config
	client *http.Client
}

func (e tokenEndpoint) Token() (*oauth2.Token, error) {
	token, err := e.grant.Token(context.WithValue(context.Background(), oauth2.HTTPClient, e.client))
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is {
		// The response's body is left out, because it may echo the request and its secret.
		return nil, fmt.Errorf("the token endpoint answered %s", refusal.Response.Status)
	}
	if err != nil {
		return nil, err
	}
	if token.Expiry.IsZero() {
		// The endpoint did not say when the token expires, so use the token for this login only.
		token.Expiry = time.Now()
	}
	return token, nil
}
