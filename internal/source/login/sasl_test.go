package login

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzJAAS checks that any password, once quoted, is read back and cannot change the other options.
func FuzzJAAS(f *testing.F) {
	f.Add(`p"; username="other" \ $1 é`)
	f.Fuzz(func(t *testing.T, password string) {
		parseJAAS(password)
		if !utf8.ValidString(password) {
			return
		}
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password)
		const module = "org.apache.flink.kafka.shaded.x.PlainLoginModule required\n"
		got := parseJAAS(module + ` username = me password="` + quoted + `" tokenauth='true';`)
		if len(got) != 3 || got["username"] != "me" || got["password"] != password || got["tokenauth"] != "true" {
			t.Errorf("got %q", got)
		}
	})
}
