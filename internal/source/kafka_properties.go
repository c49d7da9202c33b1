package source

import (
	"slices"
	"strings"

	"merger/internal/base/option"
)

// classProperties lists the properties of Java's consumer that name Java classes. Such a class could change the
// records, the login or other properties, and merger cannot run it. Each property maps to the prefixes of the class
// names that are safe to ignore, because those classes only monitor, or only decode as a source's format does.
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

// rejectUnsupportedProperties records an error for each property of Java's consumer that merger does not implement and
// that would change what is read. All other unknown properties are ignored, because they only tune Java's client or
// apply to producers. r is the view of the options under "properties.".
func rejectUnsupportedProperties(r *option.Reader) {
	for _, key := range r.Keys() {
		if harmless, namesClasses := classProperties[key]; namesClasses {
			rejectClasses(r, key, harmless)
		}
	}
	if r.Enum("exclude.internal.topics", "true", "false") == "false" {
		r.Fail("exclude.internal.topics", "remove it, and name such a topic in 'topic'",
			"cannot be false: a pattern never matches an internal topic")
	}
}

// rejectClasses records an error if a property names a class that has none of the harmless prefixes.
func rejectClasses(r *option.Reader, key string, harmless []string) {
	for _, class := range r.List(key, ",") {
		if !slices.ContainsFunc(harmless, func(prefix string) bool { return strings.HasPrefix(class, prefix) }) {
			r.Fail(key, "remove it if the records and the login need no such code",
				"names Java code, which merger cannot run")
		}
	}
}
