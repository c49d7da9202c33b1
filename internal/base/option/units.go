package option

import (
	"math"
	"strconv"
	"strings"
)

var (
	// durationUnits maps each unit of time that Flink accepts to nanoseconds. A bare number is milliseconds.
	durationUnits = unitFactors(1e6, map[string]int64{
		"ns nano nanos nanosecond nanoseconds":        1,
		"µs us micro micros microsecond microseconds": 1e3,
		"ms milli millis millisecond milliseconds":    1e6,
		"s sec secs second seconds":                   1e9,
		"m min mins minute minutes":                   60e9,
		"h hour hours":                                3600e9,
		"d day days":                                  86400e9,
	})
	// sizeUnits maps each unit of size to bytes. As in Flink, a kb is 1,024 bytes. A bare number is bytes.
	sizeUnits = unitFactors(1, map[string]int64{
		"b bytes":            1,
		"k kb kib kibibytes": 1 << 10,
		"m mb mib mebibytes": 1 << 20,
		"g gb gib gibibytes": 1 << 30,
		"t tb tib tebibytes": 1 << 40,
	})
)

// unitFactors maps each name of a unit to the unit's factor, given the space-separated names of each unit. The empty
// name, which stands for a number without a unit, gets defaultFactor.
func unitFactors(defaultFactor int64, units map[string]int64) map[string]int64 {
	factors := map[string]int64{"": defaultFactor}
	for names, factor := range units {
		for name := range strings.FieldsSeq(names) {
			factors[name] = factor
		}
	}
	return factors
}

// ParseSize parses a size such as 512MiB or 128 mb, and returns it in bytes. It reports false for a size of zero.
func ParseSize(text string) (int64, bool) {
	bytes, ok := parseWithUnit(text, sizeUnits)
	return bytes, ok && bytes > 0
}

// parseWithUnit parses digits and an optional unit, and returns the number times the unit's factor.
func parseWithUnit(text string, factors map[string]int64) (int64, bool) {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, unit), 10, 64)
	factor, known := factors[strings.ToLower(strings.TrimSpace(unit))]
	return n * factor, err == nil && known && n <= math.MaxInt64/factor
}
