package source

import (
	"slices"
	"strings"

	"merger/internal/base/option"
)

// classProperties name Java classes that can change records, a login or other properties. Each has the starts of the
// names of the classes that merger can do without, since they only watch or decode as a source's format does.
var classProperties = map[string][]string{
	"key.deserializer":    plainDeserializers,
	"value.deserializer":  plainDeserializers,
	"interceptor.classes": {"io.confluent.monitoring."},
	"config.providers":    nil,
	"security.providers":  nil,
}

var plainDeserializers = []string{
	"org.apache.kafka.common.serialization.", "org.apache.flink.kafka.shaded.org.apache.kafka.common.serialization.",
	"io.confluent.kafka.serializers.",
}

// refuseUnobeyed refuses the properties of Java's consumer that merger does not obey, and that would change what is
// read. The rest of those that it does not read tune that client, or serve a producer.
func refuseUnobeyed(r *option.Reader) {
	for _, key := range r.Keys() {
		if harmless, namesClasses := classProperties[key]; namesClasses {
			refuseClasses(r, key, harmless)
		}
	}
	if r.Enum("exclude.internal.topics", "true", "false") == "false" {
		r.Fail("exclude.internal.topics", "remove it, and name such a topic in 'topic'",
			"cannot be false: a pattern never matches an internal topic")
	}
}

func refuseClasses(r *option.Reader, key string, harmless []string) {
	for _, class := range r.List(key, ",") {
		if !slices.ContainsFunc(harmless, func(prefix string) bool { return strings.HasPrefix(class, prefix) }) {
			r.Fail(key, "remove it if the records and the login need no such code",
				"names Java code, which merger cannot run")
		}
	}
}
