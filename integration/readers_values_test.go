//go:build interop

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// columnSample is one value of a column, for use in filters.
type columnSample struct {
	name    string
	sqlType string
	isKey   bool
	// value is the value as parse returns it.
	value any
	// literal is the value as text that can be cast to sqlType.
	literal string
}

// sampleColumns picks a value for each column from the rows of a table. The description is the output of DESCRIBE.
// Columns are left out if their type is nested or binary, or if they have no value that every reader can take as text.
func sampleColumns(rows, description []string) (samples []columnSample) {
	unordered := regexp.MustCompile(`<|BYTES|BINARY`)
	for position, line := range description {
		column := parse(line).(map[string]any)
		s := columnSample{name: column["name"].(string), sqlType: column["type"].(string), isKey: column["key"] != nil}
		if unordered.MatchString(s.sqlType) {
			continue
		}
		// Each column starts its search at another row, so that the filters do not all select the same row.
		for i := range rows {
			s.value = parse(rows[(position+i)%len(rows)]).(map[string]any)[s.name]
			s.literal = fmt.Sprint(s.value)
			if strings.HasPrefix(s.sqlType, "TIMESTAMP") {
				s.literal = strings.TrimSuffix(strings.Replace(s.literal, "T", " ", 1), "Z")
			}
			needsEscaping := strings.ContainsAny(s.literal, "\t\r\n'")
			if s.value != nil && !needsEscaping && !slices.Contains(words("NaN 0.0 -0.0"), s.literal) {
				samples = append(samples, s)
				break
			}
		}
	}
	return samples
}

// conditions returns a SQL condition on the column for each filter operator that the readers' tools take. Paimon counts
// NaN as greater than every number, so the operator >= is written as NOT <.
func (s columnSample) conditions() map[string]string {
	column := "`" + s.name + "`"
	constant := "'" + s.literal + "'"
	if !strings.Contains(s.sqlType, "CHAR") {
		constant = "CAST(" + constant + " AS " + s.sqlType + ")"
	}
	return map[string]string{
		"=":    column + " = " + constant,
		"<":    column + " < " + constant,
		">=":   "NOT " + column + " < " + constant,
		"null": column + " IS NULL",
	}
}

// rewrite replaces every match of a pattern in a text.
type rewrite struct {
	pattern *regexp.Regexp
	replace func(match string) string
}

// rewriteTo returns a rewrite whose replacement is a template, as for regexp.ReplaceAllString.
func rewriteTo(pattern, template string) rewrite {
	compiled := regexp.MustCompile(pattern)
	return rewrite{compiled, func(match string) string { return compiled.ReplaceAllString(match, template) }}
}

func (r rewrite) apply(text string) string { return r.pattern.ReplaceAllStringFunc(text, r.replace) }

func rewriteRows(rows []string, rewrites ...rewrite) []string {
	text := strings.Join(rows, "\n")
	for _, r := range rewrites {
		text = r.apply(text)
	}
	return lines(text)
}

// withShortTimes removes trailing zeros from fractions of a second, since some readers forget a column's precision.
func withShortTimes(rows []string) []string { return rewriteRows(rows, dropTrailingZeros) }

var (
	dropTrailingZeros = rewriteTo(`(:\d\d)(?:\.0+|(\.\d*?[1-9])0*)(Z?")`, "$1$2$3")
	dropNanoseconds   = rewriteTo(`(:\d\d\.\d{6})\d{3}(Z?")`, "$1$2")
	// nullListsAsEmpty applies to columns whose names start with "rows", which the tests use for arrays of rows.
	nullListsAsEmpty = rewriteTo(`("rows\w*"):null`, "$1:[]")
	// timesAsMilliseconds turns each TIME value into the milliseconds since midnight.
	timesAsMilliseconds = rewrite{regexp.MustCompile(`"\d\d:\d\d:\d\d(\.\d+)?"`), func(match string) string {
		clock, _ := time.Parse(`2006"15:04:05"`, "1970"+match)
		return fmt.Sprint(clock.UnixMilli())
	}}
)

// readerQuirks lists, by reader, how that reader changes values when it reads them. These are not errors in merger's
// files: addQuirkChecks shows that pyiceberg and Spark change the values in Flink's tables in the same way.
var readerQuirks = map[string][]rewrite{
	"duckdb":    {dropNanoseconds},
	"pyiceberg": {nullListsAsEmpty},
	"spark":     {dropNanoseconds, timesAsMilliseconds},
}

// sparkTimestampTypes translates the names of timestamp types from merger's SQL to Spark's.
var sparkTimestampTypes = rewrite{regexp.MustCompile(`TIMESTAMP(_LTZ)?\(\d\)`), func(match string) string {
	if strings.Contains(match, "LTZ") {
		return "TIMESTAMP_LTZ"
	}
	return "TIMESTAMP_NTZ"
}}
