// Package login turns the security properties of Kafka's Java client into options of ours.
//
// A property that asks for TLS or SASL takes effect or is refused: it never ends in a plain connection. Errors name
// options and files, and never what they hold.
package login

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
)

// Read reads the properties, given as a view of the options below "properties.". It opens the files that they name. A
// fault is left in r.
func Read(r *option.Reader) (options []kgo.Opt) {
	protocol := r.Enum("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	hasTLS := strings.HasSuffix(protocol, "SSL")
	hasSASL := strings.HasPrefix(protocol, "SASL")
	tlsKeys := keysThatNeed(r, "ssl")
	saslKeys := keysThatNeed(r, "sasl")
	fitting := protocolWith(hasTLS || tlsKeys != nil, hasSASL || saslKeys != nil)
	hint := "set '" + r.Prefix() + "security.protocol' = '" + fitting + "', or remove what needs it"

	if hasTLS {
		options = append(options, kgo.DialTLSConfig(ReadTLS(r.Under("ssl."))))
	} else {
		refuse(r, tlsKeys, hint, "asks for TLS, but under the protocol "+protocol+" the connection would be plain text")
	}
	if hasSASL {
		options = append(options, kgo.SASL(readSASL(r.Under("sasl."))))
	} else {
		refuse(r, saslKeys, hint, "asks for SASL, but under the protocol "+protocol+" there would be no login")
	}
	return options
}

// keysThatNeed returns the properties that ask for a layer, which is "ssl" or "sasl". An address such as
// SASL_SSL://host:9093 asks for both.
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

func protocolWith(tls, sasl bool) string {
	switch {
	case tls && sasl:
		return "SASL_SSL"
	case tls:
		return "SSL"
	}
	return "SASL_PLAINTEXT"
}

// refuse fails on the first of some keys. It asks for all of them, so that none is taken for a misspelling.
func refuse(r *option.Reader, keys []string, hint, problem string) {
	for _, key := range keys {
		r.Lookup(key)
		r.Fail(key, hint, "%s", problem)
	}
}

// refuseUnknown fails on a key that nothing has read, unless it starts with one of the harmless prefixes.
func refuseUnknown(r *option.Reader, harmless []string) {
	for _, key := range r.UnaskedKeys() {
		if slices.ContainsFunc(harmless, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			continue
		}
		hint := "remove it; docs/options.md lists the properties of a login"
		if closest := suggest.Closest(r.Prefix()+key, r.Asked()); closest != "" {
			hint = "did you mean '" + closest + "'?"
		}
		r.Fail(key, hint, "is not supported, and to ignore it could weaken the connection")
	}
}
