// Package lifecycle decides what the passing of time does to a table: which tags are due, and which partitions and rows
// have expired. It does no I/O.
package lifecycle

import (
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/expr"
	"merger/schema"
)

// ZoneKey names the time zone in which periods begin, and in which the values of partitions are read.
const ZoneKey = "sink.process-time-zone"

// Options are the table options that it reads.
var Options = strings.Fields(`tag.automatic-creation tag.creation-period tag.creation-period-duration tag.creation-delay
	tag.period-formatter tag.num-retained-max tag.default-time-retained tag.automatic-completion tag.time-expire-enabled
	partition.expiration-time partition.expiration-check-interval partition.expiration-strategy
	partition.expiration-max-num partition.timestamp-formatter partition.timestamp-pattern record-level.expire-time ` +
	TimeFieldKey + " " + ZoneKey)

// Switches are those of them that turn something on.
var Switches = []string{"tag.automatic-creation", partitionAgeKey, recordAgeKey}

// Policy is a table's. What is nil is off.
type Policy struct {
	Periods    *Periods
	Partitions *Partitions
	Records    *Records
	// TagLife is how long a tag is kept unless it says otherwise, or 0 for ever.
	TagLife time.Duration
	// UsesDefaultZone is set if periods or partitions depend on a time zone, and the table names none.
	UsesDefaultZone bool
}

// Parse checks a definition's options. Its errors are of type *option.Error.
func Parse(d *schema.Table) (Policy, error) {
	r := option.NewReader(d.Options)
	policy := Policy{
		Periods: parsePeriods(r), Partitions: parsePartitions(r, d), Records: parseRecords(r, d),
		TagLife: r.Duration("tag.default-time-retained", 0),
	}
	usesZone := policy.Periods != nil || (policy.Partitions != nil && !policy.Partitions.byUpdate)
	policy.UsesDefaultZone = usesZone && !r.Has(ZoneKey)
	return policy, r.Err()
}

func parseZone(r *option.Reader) *time.Location {
	zone, err := expr.LoadZone(r.String(ZoneKey, "UTC"))
	if err != nil {
		r.Fail(ZoneKey, expr.ZoneHint, "cannot be used: %v", err)
	}
	return zone
}
