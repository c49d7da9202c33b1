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
	recordAgeKey = "record-level.expire-time"
	// TimeFieldKey names the column by which rows expire.
	TimeFieldKey = "record-level.time-field"
	// millisFrom is the number from which Paimon takes a BIGINT for milliseconds, and not for seconds.
	millisFrom = 1e12
)

// Records expires the rows whose time is old. One without a time stays.
type Records struct {
	// Interval is how often a job looks.
	Interval time.Duration
	Column   int
	age      time.Duration
	isNumber bool
}

func parseRecords(r *option.Reader, d *schema.Table) *Records {
	if r.String(recordAgeKey, "") == "" {
		return nil
	}
	name := strings.TrimSpace(r.Required(TimeFieldKey, "updated_at"))
	age := r.Duration(recordAgeKey, 0)
	e := &Records{Interval: min(time.Hour, max(time.Second, age/10)), Column: d.Fields.Index(name), age: age}
	switch {
	case len(d.PrimaryKey) == 0:
		r.Fail(recordAgeKey, "add PRIMARY KEY (…) NOT ENFORCED, or use '"+partitionAgeKey+"'", "is not supported in a table without a primary key")
	case strings.EqualFold(strings.TrimSpace(d.Options["merge-engine"]), "first-row"):
		r.Fail(recordAgeKey, "use '"+partitionAgeKey+"'", "is not supported in a first-row table, where Paimon forbids the deletion vectors that it needs")
	case e.Column < 0:
		r.Fail(TimeFieldKey, suggest.Hint(name, d.Fields.Names()), "names the column %s, which the table lacks", name)
	default:
		t := d.Fields[e.Column].Type
		e.isNumber = t.Kind == schema.Int || t.Kind == schema.BigInt
		if !e.isNumber && !t.Kind.IsTimestamp() {
			r.Fail(TimeFieldKey, "name an INT, a BIGINT or a timestamp", "names the column %s, which is %s", name, t.Nullable())
		}
	}
	return e
}

// IsExpired reports whether a row with some value in the column has expired at a time.
func (e *Records) IsExpired(v value.Value, now time.Time) bool {
	if !e.isNumber || v.N >= millisFrom {
		v.N /= 1000
	}
	return v.Valid && v.N < now.Add(-e.age).Unix()
}

// MayHold reports whether a file with some extent in the column can hold such a row.
func (e *Records) MayHold(extent paimon.Extent, rows int64, now time.Time) bool {
	if !extent.Min.Valid {
		return extent.Nulls != value.Int(rows)
	}
	return e.IsExpired(extent.Min, now) || (e.isNumber && extent.Min.N < millisFrom && extent.Max.N >= millisFrom)
}
