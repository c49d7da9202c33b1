// Package option reads the 'key' = 'value' options of tables, sources and sessions, in Flink's formats for durations
// and sizes.
//
// A Reader is for one goroutine at a time.
package option

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"merger/internal/base/suggest"
	"merger/internal/value"
)

// Error describes an invalid option. A caller that knows where the key is written in the script adds that position.
type Error struct {
	// Key is the option's full key. It is empty if the error is not about a single option.
	Key string
	// Problem is the rest of a sentence that starts with the key, such as "is missing".
	Problem string
	// Hint tells the user how to correct the option.
	Hint string
}

// Errorf returns an Error whose Problem is formatted as by fmt.Sprintf.
func Errorf(key, hint, format string, args ...any) *Error {
	return &Error{Key: key, Problem: fmt.Sprintf(format, args...), Hint: hint}
}

// Cause returns the error's message without the hint.
func (e *Error) Cause() string {
	if e.Key == "" {
		return e.Problem
	}
	return fmt.Sprintf("'%s' %s", e.Key, e.Problem)
}

func (e *Error) Error() string { return e.Cause() + "; " + e.Hint }

// Reader reads options and converts them to Go types.
//
// A getter never returns an error. For an invalid option it returns a default, and the Reader remembers the first
// error, so the caller reads all options and then checks Err once. The Reader also records which keys were looked up,
// so that the caller can report the other keys as unknown.
type Reader struct {
	values map[string]string
	// prefix is put in front of every key that is passed to a method.
	prefix string
	state  *readerState
}

// readerState is common to a Reader and all Readers that Under derives from it.
type readerState struct {
	// asked lists the full keys that have been looked up.
	asked []string
	// err is the first error.
	err error
}

// NewReader returns a Reader of the given options.
func NewReader(values map[string]string) *Reader { return &Reader{values, "", &readerState{}} }

// Under returns a Reader of the options whose keys start with prefix. For example, r.Under("csv.").Has("header") looks
// up csv.header. The two Readers share one first error, and one list of the keys that have been looked up.
func (r *Reader) Under(prefix string) *Reader { return &Reader{r.values, r.prefix + prefix, r.state} }

// Prefix returns the text that the Reader puts in front of each key.
func (r *Reader) Prefix() string { return r.prefix }

// Err returns the first error that has been recorded, which is an *Error, or nil.
func (r *Reader) Err() error { return r.state.err }

// Asked returns the full keys that have been looked up, whether or not they are set.
func (r *Reader) Asked() []string { return r.state.asked }

// Fail records an error about one option, unless an earlier error is recorded.
func (r *Reader) Fail(key, hint, format string, args ...any) {
	if r.state.err == nil {
		r.state.err = Errorf(r.prefix+key, hint, format, args...)
	}
}

// Reject is like Fail for an error that is not about a single option.
func (r *Reader) Reject(hint, format string, args ...any) {
	withoutPrefix := Reader{state: r.state}
	withoutPrefix.Fail("", hint, format, args...)
}

// Lookup returns an option's text and whether it is set.
func (r *Reader) Lookup(key string) (string, bool) {
	r.state.asked = append(r.state.asked, r.prefix+key)
	text, set := r.values[r.prefix+key]
	return text, set
}

// Has reports whether an option is set.
func (r *Reader) Has(key string) bool {
	_, set := r.Lookup(key)
	return set
}

// String returns an option's text, or the fallback if the option is not set.
func (r *Reader) String(key, fallback string) string {
	if text, set := r.Lookup(key); set {
		return text
	}
	return fallback
}

// Required returns the text of an option that must be set and not blank. The example value appears in the error's hint.
func (r *Reader) Required(key, example string) string {
	text, set := r.Lookup(key)
	hint := fmt.Sprintf("write '%s%s' = '%s'", r.prefix, key, example)
	switch {
	case !set:
		r.Fail(key, hint, "is missing")
	case strings.TrimSpace(text) == "":
		r.Fail(key, hint, "is empty")
	}
	return text
}

// List splits an option at a separator. It trims the spaces around each item, and drops empty items.
func (r *Reader) List(key, separator string) []string {
	var parts []string
	for part := range strings.SplitSeq(r.String(key, ""), separator) {
		part = strings.TrimSpace(part)
		if part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

// Pattern returns an option as a regular expression that matches only whole texts. It returns nil if the option is not
// set.
func (r *Reader) Pattern(key string) *regexp.Regexp {
	text, set := r.Lookup(key)
	if !set {
		return nil
	}
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		r.Fail(key, "use RE2 syntax", "is not a regular expression: %v", err)
	}
	return pattern
}

// Enum returns the choice that equals an option, ignoring case. If the option is not set, it returns the first choice.
func (r *Reader) Enum(key string, choices ...string) string {
	text := r.String(key, choices[0])
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(text), choice) {
			return choice
		}
	}
	r.Fail(key, suggest.Hint(text, choices), "cannot be %s", value.Excerpt(text))
	return choices[0]
}

// Bool returns an option that is 'true' or 'false'. The default is false.
func (r *Reader) Bool(key string) bool { return r.Enum(key, "false", "true") == "true" }

// Int returns an option that is a whole number from lowest to highest, or the fallback if the option is not set.
func (r *Reader) Int(key string, fallback, lowest, highest int64) int64 {
	hint := fmt.Sprintf("give a whole number from %d to %d", lowest, highest)
	return r.number(key, fallback, hint, func(text string) (int64, bool) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		return n, err == nil && n >= lowest && n <= highest
	})
}

// Duration returns an option such as '10 s', or the fallback if the option is not set.
func (r *Reader) Duration(key string, fallback time.Duration) time.Duration {
	const hint = "give a whole number and a unit: 500 ms, 10 s, 5 min, 1 h or 7 d"
	parse := func(text string) (int64, bool) { return parseWithUnit(text, durationUnits) }
	return time.Duration(r.number(key, int64(fallback), hint, parse))
}

// Size returns an option such as '128 mb' in bytes, or the fallback if the option is not set.
func (r *Reader) Size(key string, fallback int64) int64 {
	return r.number(key, fallback, "give a whole number and a unit, such as 128 mb", ParseSize)
}

// number returns an option's value as parse reads it. It returns the fallback if the option is not set, or is invalid.
func (r *Reader) number(key string, fallback int64, hint string, parse func(string) (int64, bool)) int64 {
	text, set := r.Lookup(key)
	if !set {
		return fallback
	}
	n, ok := parse(text)
	if !ok {
		r.Fail(key, hint, "cannot be %s", value.Excerpt(text))
		return fallback
	}
	return n
}
