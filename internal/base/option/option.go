// Package option reads the 'key' = 'value' options of Flink SQL.
package option

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"merger/internal/base/suggest"
	"merger/internal/value"
)

// Error is a fault in one option. Whoever knows where the key was written adds the place.
type Error struct {
	// Key is empty for a fault of the definition as a whole.
	Key string
	// Problem continues a sentence that starts with the key.
	Problem string
	Hint    string
}

// Errorf returns an Error.
func Errorf(key, hint, format string, args ...any) *Error {
	return &Error{Key: key, Problem: fmt.Sprintf(format, args...), Hint: hint}
}

// Cause is the message without the hint.
func (e *Error) Cause() string {
	if e.Key == "" {
		return e.Problem
	}
	return fmt.Sprintf("'%s' %s", e.Key, e.Problem)
}

func (e *Error) Error() string { return e.Cause() + "; " + e.Hint }

// Reader reads typed options. It keeps the first fault, so that callers check once, and it notes the keys that were
// asked for, so that it can tell which were not.
type Reader struct {
	values map[string]string
	prefix string
	shared *readerState
}

type readerState struct {
	asked []string
	err   error
}

// NewReader reads values.
func NewReader(values map[string]string) *Reader { return &Reader{values, "", &readerState{}} }

// Under returns a view of the options whose keys start with prefix.
func (r *Reader) Under(prefix string) *Reader { return &Reader{r.values, r.prefix + prefix, r.shared} }

// Prefix returns what the view's keys start with.
func (r *Reader) Prefix() string { return r.prefix }

// Err returns the first fault.
func (r *Reader) Err() error { return r.shared.err }

// Asked returns the keys that have been looked up.
func (r *Reader) Asked() []string { return r.shared.asked }

// Fail records a fault in an option.
func (r *Reader) Fail(key, hint, format string, args ...any) {
	if r.shared.err == nil {
		r.shared.err = Errorf(r.prefix+key, hint, format, args...)
	}
}

// Reject records a fault that lies in no one option.
func (r *Reader) Reject(hint, format string, args ...any) {
	(&Reader{shared: r.shared}).Fail("", hint, format, args...)
}

// Lookup returns an option's text and whether it is set.
func (r *Reader) Lookup(key string) (string, bool) {
	r.shared.asked = append(r.shared.asked, r.prefix+key)
	text, set := r.values[r.prefix+key]
	return text, set
}

// Has reports whether an option is set.
func (r *Reader) Has(key string) bool {
	_, set := r.Lookup(key)
	return set
}

// String returns an option's text.
func (r *Reader) String(key, fallback string) string {
	if text, set := r.Lookup(key); set {
		return text
	}
	return fallback
}

// Required returns an option that must be set.
func (r *Reader) Required(key, example string) string {
	text, set := r.Lookup(key)
	if hint := fmt.Sprintf("write '%s%s' = '%s'", r.prefix, key, example); !set {
		r.Fail(key, hint, "is missing")
	} else if strings.TrimSpace(text) == "" {
		r.Fail(key, hint, "is empty")
	}
	return text
}

// List returns the trimmed, non-empty parts of an option.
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

// Pattern returns a regular expression that must match a whole text, or nil if the option is not set.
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

// Enum returns the choice that an option names, in any case. The first choice is the default.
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

// Bool returns an option that is false by default.
func (r *Reader) Bool(key string) bool { return r.Enum(key, "false", "true") == "true" }

// Int returns a whole number from lowest to highest.
func (r *Reader) Int(key string, fallback, lowest, highest int64) int64 {
	return parsed(r, key, fallback, fmt.Sprintf("give a whole number from %d to %d", lowest, highest),
		func(text string) (int64, bool) {
			n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return n, err == nil && n >= lowest && n <= highest
		})
}

// Duration returns a length of time.
func (r *Reader) Duration(key string, fallback time.Duration) time.Duration {
	return time.Duration(parsed(r, key, int64(fallback), "give a whole number and a unit: 500 ms, 10 s, 5 min, 1 h or 7 d",
		func(text string) (int64, bool) { return withUnit(text, durationUnits) }))
}

// Size returns a number of bytes.
func (r *Reader) Size(key string, fallback int64) int64 {
	return parsed(r, key, fallback, "give a whole number and a unit, such as 128 mb", ParseSize)
}

func parsed(r *Reader, key string, fallback int64, hint string, parse func(string) (int64, bool)) int64 {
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

var (
	durationUnits = units(map[string]int64{
		"ns nano nanos nanosecond nanoseconds": 1, "µs us micro micros microsecond microseconds": 1e3,
		" ms milli millis millisecond milliseconds": 1e6, "s sec secs second seconds": 1e9,
		"m min mins minute minutes": 60e9, "h hour hours": 3600e9, "d day days": 86400e9,
	})
	// Flink's mb is a mebibyte.
	sizeUnits = units(map[string]int64{
		" b bytes": 1, "k kb kib kibibytes": 1 << 10, "m mb mib mebibytes": 1 << 20,
		"g gb gib gibibytes": 1 << 30, "t tb tib tebibytes": 1 << 40,
	})
)

// units maps each spelling to its factor. A leading space makes the unit the default.
func units(spellings map[string]int64) map[string]int64 {
	factors := map[string]int64{}
	for names, factor := range spellings {
		for name := range strings.SplitSeq(names, " ") {
			factors[name] = factor
		}
	}
	return factors
}

// ParseSize reads a positive size such as 512MiB or 128 mb.
func ParseSize(text string) (int64, bool) {
	n, ok := withUnit(text, sizeUnits)
	return n, ok && n > 0
}

func withUnit(text string, factors map[string]int64) (int64, bool) {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(text[:len(text)-len(unit)], 10, 64)
	factor, known := factors[strings.ToLower(strings.TrimSpace(unit))]
	return n * factor, err == nil && known && n <= math.MaxInt64/factor
}
