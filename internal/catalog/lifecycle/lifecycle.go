// Package lifecycle decides what must happen to a table as time passes: which automatic tags (named snapshots, one for
// each period such as a day) are due, and which partitions and rows have expired. It does no I/O, and its values are
// immutable, so goroutines may share them.
package lifecycle

import (
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/expr"
	"merger/schema"
)

// ZoneKey is the option that names the time zone for automatic tags and for partition expiry.
const ZoneKey = "sink.process-time-zone"

// Options lists the table options that this package reads.
var Options = strings.Fields(`
	tag.automatic-creation tag.creation-period tag.creation-period-duration tag.creation-delay tag.period-formatter
	tag.num-retained-max tag.default-time-retained tag.automatic-completion tag.time-expire-enabled
	partition.expiration-time partition.expiration-check-interval partition.expiration-strategy
	partition.expiration-max-num partition.timestamp-formatter partition.timestamp-pattern
	record-level.expire-time ` + TimeFieldKey + " " + ZoneKey)

// Switches lists the options that turn on automatic tags, partition expiry and row expiry.
var Switches = []string{"tag.automatic-creation", PartitionAgeKey, RowAgeKey}

// Policy holds a table's rules. Each of the first three fields is nil if its feature is off.
type Policy struct {
	AutomaticTags   *AutomaticTags
	PartitionExpiry *PartitionExpiry
	RowExpiry       *RowExpiry
	// TagTimeToLive is how long a tag is kept if its creator does not say. Zero means forever.
	TagTimeToLive time.Duration
	// UsesDefaultZone is set if a rule depends on the time zone, and the table does not name one. UTC is then used.
	UsesDefaultZone bool
}

// Parse reads and checks a definition's options. Its errors are of type *option.Error.
func Parse(d *schema.Table) (Policy, error) {
	r := option.NewReader(d.Options)
	policy := Policy{
		AutomaticTags:   parseAutomaticTags(r),
		PartitionExpiry: parsePartitionExpiry(r, d),
		RowExpiry:       parseRowExpiry(r, d),
		TagTimeToLive:   r.Duration("tag.default-time-retained", 0),
	}
	usesZone := policy.AutomaticTags != nil || (policy.PartitionExpiry != nil && !policy.PartitionExpiry.byUpdateTime)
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
