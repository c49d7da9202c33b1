// Package login turns the security properties of Kafka's Java client into options of ours.
//
// Its errors name options and files, and never what they hold.
package login

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/option"
)

// Read reads the properties, given as a view of the options below "properties.". It opens the files that they name. A
// fault is left in r.
func Read(r *option.Reader) (options []kgo.Opt) {
	protocol := r.Enum("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if strings.HasSuffix(protocol, "SSL") {
		options = append(options, kgo.DialTLSConfig(ReadTLS(r.Under("ssl."))))
	}
	if strings.HasPrefix(protocol, "SASL") {
		options = append(options, kgo.SASL(readSASL(r.Under("sasl."))))
	}
	return options
}
