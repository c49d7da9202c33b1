package catalog

import (
	"regexp"
	"strings"

	"merger/schema"
)

// loginInURL is a regular expression for the login in a URL such as https://user:password@host.
const loginInURL = `://[^/]*@`

var (
	// secretName matches the name of an option that holds a secret.
	secretName = regexp.MustCompile(`(?i)passw(or)?d|passphrase|secret|token|jaas|user-info|credential|authorization|` +
		`(access|account|api|auth|client|encryption|keystore|license|master|private|shared|signing)[-._]?key|` +
		`(^|[-._])(pwd|pass|sas)($|[-._])`)
	// secretInStatement matches SQL text that names such an option, or that has a login in a URL.
	secretInStatement = regexp.MustCompile(secretName.String() + "|" + loginInURL)
	// secretValue matches a value that contains a secret.
	secretValue = regexp.MustCompile(`(?i)` + strings.Join([]string{
		loginInURL,
		`:\w+/\S+@`,             // jdbc:oracle:thin:user/password@host
		`(^|[\s,])[\w.-]+:\S+@`, // user:password@host
		`(passw(or)?d|pwd|secret|token|key|sig|signature|credential)\s*=`, // host?password=…
		`\b(bearer|basic) \S{8,}`, // an HTTP Authorization header
		`private key-----`,        // a key in PEM
	}, "|"))
)

// IsSecret reports whether an option's name shows that its value must not be displayed or stored. The options of
// columns ('fields.COLUMN.…') are exempt, because their names include the column's, which may well be "token".
func IsSecret(key string) bool {
	return !strings.HasPrefix(key, "fields.") && secretName.MatchString(key)
}

// HoldsSecret reports whether a table option holds a secret, judging by its name or its value. No option that merger
// itself reads counts as a secret.
func HoldsSecret(d *schema.Table, key string) bool {
	return !Obeys(d, key) && (IsSecret(key) || secretValue.MatchString(d.Options[key]))
}

// MayHoldSecret reports whether the text of a SQL statement looks as if it contains a secret.
func MayHoldSecret(statement string) bool { return secretInStatement.MatchString(statement) }
