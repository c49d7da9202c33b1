// Package login converts the security properties of Kafka's Java client (TLS, SASL and OAuth) into options for the Go
// client, franz-go. The client of the schema registry also uses this package, for TLS and HTTP.
//
// A property that asks for TLS or SASL either takes effect or is rejected, so a mistake never results in an unprotected
// connection. Error messages name options and files, but never show their contents.
//
// The package keeps no state. Goroutines may share the options and clients that it returns.
package login

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
)

// Read returns the Kafka client's options for TLS and SASL. r is the view of a source's options under "properties.".
// Read opens the keystores that those options name. An invalid option is recorded in r.
func Read(r *option.Reader) (options []kgo.Opt) {
	protocol := r.Enum("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	hasTLS := strings.HasSuffix(protocol, "SSL")
	hasSASL := strings.HasPrefix(protocol, "SASL")
	tlsKeys := keysThatNeed(r, "ssl")
	saslKeys := keysThatNeed(r, "sasl")
	neededProtocol := protocolWith(hasTLS || tlsKeys != nil, hasSASL || saslKeys != nil)
	hint := "set '" + r.Prefix() + "security.protocol' = '" + neededProtocol + "', or remove what needs it"

	if hasTLS {
		options = append(options, kgo.DialTLSConfig(ReadTLS(r.Under("ssl."))))
	} else {
		reject(r, tlsKeys, hint,
			"asks for TLS, but under the protocol "+protocol+" the connection would be plain text")
	}
	if hasSASL {
		options = append(options, kgo.SASL(readSASL(r.Under("sasl."))))
	} else {
		reject(r, saslKeys, hint, "asks for SASL, but under the protocol "+protocol+" there would be no login")
	}
	return options
}

// keysThatNeed returns the properties that make sense only with a security layer, which is "ssl" or "sasl". That
// includes bootstrap.servers if an address names the layer, as SASL_SSL://host:9093 does.
func keysThatNeed(r *option.Reader, layer string) (keys []string) {
	for _, key := range r.Keys() {
		if strings.HasPrefix(strings.ToLower(key), layer+".") {
			keys = append(keys, key)
		}
	}
	for _, address := range r.List("bootstrap.servers", ",") {
		listener, _, named := strings.Cut(strings.ToLower(address), "://")
		if named && slices.Contains(strings.Split(listener, "_"), layer) {
			return append(keys, "bootstrap.servers")
		}
	}
	return keys
}

// protocolWith returns the value of security.protocol that has the given layers. At least one of tls and sasl must be
// true.
func protocolWith(tls, sasl bool) string {
	switch {
	case tls && sasl:
		return "SASL_SSL"
	case tls:
		return "SSL"
	}
	return "SASL_PLAINTEXT"
}

// reject records an error for the first of the keys. It marks all of them as read, so that the others are not reported
// as misspellings.
func reject(r *option.Reader, keys []string, hint, problem string) {
	for _, key := range keys {
		r.Lookup(key)
		r.Fail(key, hint, "%s", problem)
	}
}

// rejectUnknown records an error for each key that nothing has read, unless the key starts with one of the harmless
// prefixes.
func rejectUnknown(r *option.Reader, harmless []string) {
	for _, key := range r.UnaskedKeys() {
		if slices.ContainsFunc(harmless, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			continue
		}
		hint := "remove it; docs/reference/options.md lists the properties of a login"
		if closest := suggest.Closest(r.Prefix()+key, r.Asked()); closest != "" {
			hint = "did you mean '" + closest + "'?"
		}
		r.Fail(key, hint, "is not supported, and to ignore it could weaken the connection")
	}
}
