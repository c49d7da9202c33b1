package registry

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"merger/internal/base/option"
	"merger/internal/source/login"
)

const requestTimeout = 10 * time.Second

// loginOptions are Flink's options for logging in. Confluent's client has the same names with a dot for each hyphen.
var loginOptions = []string{
	"basic-auth.credentials-source", "basic-auth.user-info", "bearer-auth.credentials-source", "bearer-auth.token",
}

// harmlessProperties lists prefixes of the Java client's properties that merger accepts and ignores. They only tune
// that client, or matter only to a producer.
var harmlessProperties = []string{
	"auto.register.schemas", "normalize.schemas", "use.latest.version", "latest.", "specific.avro.reader",
	"key.subject.name.strategy", "value.subject.name.strategy", "max.schemas.per.subject", "missing.",
	"http.connect.timeout.ms", "http.read.timeout.ms", "max.retries", "retries.", "url.randomize",
}

// properties holds settings under the names that Confluent's Java client uses, without the prefix "schema.registry.".
// The user may give each setting as an option of the format, or as an option that starts with "properties.".
type properties struct {
	*option.Reader
	// origins maps each property to the option that set it, so that errors can name what the user wrote.
	origins map[string]string
}

// gatherProperties collects the properties from a format's options.
func gatherProperties(r *option.Reader) properties {
	if r.Has("properties") {
		r.Fail("properties", "write each entry as an option, such as '"+r.Prefix()+"properties.basic.auth.user.info'",
			"is a map, which is not supported")
	}
	origins := map[string]string{}
	for _, key := range r.Under("properties.").Keys() {
		origins[strings.TrimPrefix(key, "schema.registry.")] = "properties." + key
	}
	// As in Flink, the format's own options override those under "properties.".
	for _, key := range r.Under("ssl.").Keys() {
		origins["ssl."+key] = "ssl." + key
	}
	for _, key := range loginOptions {
		if r.Has(key) {
			origins[strings.ReplaceAll(key, "-", ".")] = key
		}
	}
	values := map[string]string{}
	for name, key := range origins {
		values[name] = r.String(key, "")
	}
	for _, key := range r.Under("properties.").Keys() {
		r.Lookup("properties." + key) // Mark even an overridden option as read, or it would be reported as unknown.
	}
	return properties{option.NewReader(values), origins}
}

// finish rejects the properties that nothing has read. It then records the first error about any property in r, under
// the name of the option that set the property.
func (p properties) finish(r *option.Reader) {
	for _, name := range p.UnaskedKeys() {
		harmless := slices.ContainsFunc(harmlessProperties, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
		if !harmless && !strings.HasPrefix(name, "ssl.") { // login.ReadTLS has already checked the ssl properties.
			p.Fail(name, "remove it; docs/reference/formats.md lists the registry's options", "is not supported")
		}
	}
	if optionErr, failed := errors.AsType[*option.Error](p.Err()); failed {
		r.Fail(p.origins[optionErr.Key], optionErr.Hint, "%s", optionErr.Problem)
	}
}

// readServers returns a client for each of the registry's addresses. An invalid option is recorded in r.
func readServers(r *option.Reader) (servers []server) {
	addresses := readAddresses(r)
	p := gatherProperties(r)
	defer p.finish(r)

	p.Enum("basic.auth.credentials.source", "USER_INFO", "URL")
	p.Enum("bearer.auth.credentials.source", "STATIC_TOKEN")
	user := p.String("basic.auth.user.info", "")
	if user != "" && !strings.Contains(user, ":") {
		p.Fail("basic.auth.user.info", "write it as user:password", "has no colon")
	}
	tlsOptions := p.Under("ssl.")
	for _, address := range addresses {
		if keys := tlsOptions.Keys(); keys != nil && address.Scheme != "https" {
			tlsOptions.Fail(keys[0], "give the registry's 'url' with https://, or remove the ssl options",
				"asks for TLS, but the connection to http://%s would be plain text", address.Host)
		}
	}
	options := []sr.ClientOpt{
		sr.HTTPClient(login.HTTPClient(login.ReadTLS(tlsOptions), requestTimeout)),
		sr.BearerToken(p.String("bearer.auth.token", "")),
	}
	for _, address := range addresses {
		// A login within an address is sent to that address alone.
		name, secret, hasLogin := strings.Cut(user, ":")
		if address.User != nil {
			hasLogin = true
			name = address.User.Username()
			secret, _ = address.User.Password()
			address.User = nil // Error messages print the address, and must not show the password.
		}
		serverOptions := append(slices.Clip(options), sr.URLs(address.String()))
		if hasLogin {
			serverOptions = append(serverOptions, sr.BasicAuth(name, secret))
		}
		client, err := sr.NewClient(serverOptions...)
		if err != nil {
			r.Fail("url", "write it as https://host:8081", "cannot be used: %v", err)
		}
		servers = append(servers, server{client, address.String()})
	}
	return servers
}

// readAddresses reads the option 'url', or its older name 'schema-registry.url'.
func readAddresses(r *option.Reader) (addresses []*url.URL) {
	key := "url"
	if r.Has("schema-registry.url") && !r.Has("url") {
		key = "schema-registry.url"
	}
	r.Required(key, "http://localhost:8081")
	const hint = "write it as https://host:8081, with a comma between several"
	for _, text := range append(r.List("url", ","), r.List("schema-registry.url", ",")...) {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
			r.Fail(key, hint, "is not an HTTP address")
			return nil
		}
		addresses = append(addresses, address)
	}
	if addresses == nil {
		r.Fail(key, hint, "holds no address")
	}
	return addresses
}
