// Package lifecycle decides what the passing of time does to a table: which tags are due, and which partitions and rows
// have expired. It does no I/O.
package lifecycle

import (
	"strings"
	"time"

	"merger/internal/option"
	"merger/schema"
)

// Options are the table options that it reads.
var Options = strings.Fields(`tag.automatic-creation tag.creation-period tag.creation-period-duration tag.creation-delay
	tag.period-formatter tag.num-retained-max tag.default-time-retained tag.automatic-completion tag.time-expire-enabled
	sink.process-time-zone partition.expiration-time partition.expiration-check-interval partition.expiration-strategy
	partition.expiration-max-num partition.timestamp-formatter partition.timestamp-pattern record-level.expire-time ` + TimeFieldKey)

// Switches are those of them that turn something on.
var Switches = []string{"tag.automatic-creation", partitionAgeKey, recordAgeKey}

// Policy is a table's. What is nil is off.
type Policy struct {
	Periods    *Periods
	Partitions *Partitions
	Records    *Records
	// TagLife is how long a tag is kept unless it says otherwise, or 0 for ever.
	TagLife time.Duration
}

// Parse checks a definition's options. Its errors are of type *option.Error.
func Parse(d *schema.Table) (Policy, error) {
	r := option.NewReader(d.Options)
	return Policy{parsePeriods(r), parsePartitions(r, d), parseRecords(r, d), r.Duration("tag.default-time-retained", 0)}, r.Err()
}
