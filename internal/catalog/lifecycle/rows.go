package lifecycle

import (
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

const (
	// RowAgeKey is the option that turns on row expiry, and gives the age at which a row expires.
	RowAgeKey = "record-level.expire-time"
	// TimeFieldKey is the option that names the column that holds a row's time.
	TimeFieldKey = "record-level.time-field"
	// millisFrom is the lowest integer that Paimon reads as Unix milliseconds. It reads a lower integer as Unix
	// seconds.
	millisFrom = 1e12
)

// RowExpiry decides which rows are old enough to delete. A row whose time is null never expires.
type RowExpiry struct {
	// Interval is how often a job checks for expired rows.
	Interval time.Duration
	// Column is the position of the column that holds a row's time.
	Column int
	age    time.Duration
	// isInteger is set if that column is an INT or a BIGINT, and not a timestamp.
	isInteger bool
}

// parseRowExpiry returns nil if row expiry is off. It records any error in the reader.
func parseRowExpiry(r *option.Reader, d *schema.Table) *RowExpiry {
	if r.String(RowAgeKey, "") == "" {
		return nil
	}
	name := strings.TrimSpace(r.Required(TimeFieldKey, "updated_at"))
	age := r.Duration(RowAgeKey, 0)
	e := &RowExpiry{Interval: min(time.Hour, max(time.Second, age/10)), Column: d.Fields.Index(name), age: age}
	switch {
	case strings.EqualFold(strings.TrimSpace(d.Options["merge-engine"]), "first-row"):
		r.Fail(RowAgeKey, "use '"+PartitionAgeKey+"'",
			"is not supported in a first-row table, where Paimon forbids the deletion vectors that it needs")
	case e.Column < 0:
		r.Fail(TimeFieldKey, suggest.Hint(name, d.Fields.Names()), "names the column %s, which the table lacks", name)
	default:
		t := d.Fields[e.Column].Type
		e.isInteger = t.Kind == schema.Int || t.Kind == schema.BigInt
		if !e.isInteger && !t.Kind.IsTimestamp() {
			r.Fail(TimeFieldKey, "name an INT, a BIGINT or a timestamp",
				"names the column %s, which is %s", name, t.Nullable())
		}
	}
	return e
}

// IsExpired reports whether a row has expired, given the value of its time column.
func (e *RowExpiry) IsExpired(v value.Value, now time.Time) bool {
	seconds := v.N
	if !e.isInteger || v.N >= millisFrom {
		seconds /= 1000
	}
	return v.Valid && seconds < now.Add(-e.age).Unix()
}

// MayHold reports whether a data file may hold an expired row, given the statistics of its time column and its row
// count.
func (e *RowExpiry) MayHold(stats paimon.ColumnStats, rows int64, now time.Time) bool {
	if !stats.Min.Valid {
		isAllNull := stats.Nulls == value.Int(rows)
		return !isAllNull
	}
	// If a file has both seconds and milliseconds, its lowest number need not be its earliest time.
	mixesUnits := e.isInteger && stats.Min.N < millisFrom && stats.Max.N >= millisFrom
	return mixesUnits || e.IsExpired(stats.Min, now)
}
