package login

import (
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"merger/internal/base/option"
)

// harmlessSASL lists prefixes of the options under "sasl." that are safe to ignore. They tune timing, or apply only to
// brokers or to another mechanism.
var harmlessSASL = []string{
	"login.refresh.", "login.retry.", "login.connect.timeout.ms", "login.read.timeout.ms",
	"kerberos.", "oauthbearer.", "enabled.mechanisms", "mechanism.inter.broker.protocol",
}

// classOptions lists the options that name a Java class to carry out the login. Only Kafka's own classes are accepted.
var classOptions = []string{
	"login.class", "login.callback.handler.class", "client.callback.handler.class", "oauthbearer.jwt.retriever.class",
}

// readSASL returns the SASL mechanism. r is the view of the options under "sasl.".
func readSASL(r *option.Reader) sasl.Mechanism {
	defer rejectUnknown(r, harmlessSASL)
	mechanism := r.Enum("mechanism", "GSSAPI", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
	jaas := parseJAAS(r.String("jaas.config", ""))
	for _, key := range classOptions {
		if class, set := r.Lookup(key); set && !strings.Contains(class, "org.apache.kafka.") {
			r.Fail(key, "remove it, and log in with PLAIN, SCRAM or OAUTHBEARER",
				"names Java code, which merger cannot run")
		}
	}
	switch mechanism {
	case "GSSAPI":
		r.Fail("mechanism", "set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
			"is GSSAPI, which is also the default, and Kerberos is not supported")
	case "OAUTHBEARER":
		return readOAuth(r, jaas)
	}
	if jaas["username"] == "" || jaas["password"] == "" {
		r.Fail("jaas.config", `write it as '…LoginModule required username="name" password="${PASSWORD}";'`,
			"must give a username and a password")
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
	// jaasPattern matches name=value, where the value is in double quotes, in single quotes, or bare.
	jaasPattern   = regexp.MustCompile(`(?s)([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	escapePattern = regexp.MustCompile(`(?s)\\(.)`)
)

// parseJAAS returns the name=value options in the text of 'sasl.jaas.config'. It ignores the name of the login module's
// class, because 'sasl.mechanism' gives the same information.
func parseJAAS(text string) map[string]string {
	options := map[string]string{}
	for _, found := range jaasPattern.FindAllStringSubmatch(text, -1) {
		options[found[1]] = escapePattern.ReplaceAllString(found[2]+found[3], "$1") + found[4]
	}
	return options
}
