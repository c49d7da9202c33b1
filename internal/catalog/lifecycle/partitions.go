package lifecycle

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// PartitionAgeKey is the option that turns on partition expiry, and gives the age at which a partition expires.
const PartitionAgeKey = "partition.expiration-time"

// PartitionExpiry decides which partitions are old enough to drop. A partition's time is either parsed from its values,
// or is the time of its last write.
type PartitionExpiry struct {
	// Interval is how often a job checks for expired partitions.
	Interval time.Duration
	age      time.Duration
	// countMax limits how many partitions one check drops.
	countMax int
	// byUpdateTime is set if a partition's time is that of its last write.
	byUpdateTime bool
	// pattern, such as "$day $hour:00:00", turns a partition's values into the text of a time.
	pattern string
	// parseTime parses that text.
	parseTime func(string) (value.Value, bool)
	zone      *time.Location
}

// parsePartitionExpiry returns nil if partition expiry is off. It records any error in the reader.
func parsePartitionExpiry(r *option.Reader, d *schema.Table) *PartitionExpiry {
	const formatterKey, patternKey = "partition.timestamp-formatter", "partition.timestamp-pattern"
	if r.String(PartitionAgeKey, "") == "" {
		return nil
	}
	if len(d.PartitionKeys) == 0 {
		r.Fail(PartitionAgeKey, "add PARTITIONED BY, or use '"+RowAgeKey+"'", "needs a partitioned table")
		return nil
	}
	p := &PartitionExpiry{
		age:          r.Duration(PartitionAgeKey, 0),
		Interval:     r.Duration("partition.expiration-check-interval", time.Hour),
		countMax:     int(r.Int("partition.expiration-max-num", 100, 1, math.MaxInt32)),
		byUpdateTime: r.Enum("partition.expiration-strategy", "values-time", "update-time") == "update-time",
		pattern:      r.String(patternKey, "$"+d.PartitionKeys[0]),
		zone:         parseZone(r),
	}
	isInPattern := func(column string) bool { return strings.Contains(p.pattern, "$"+column) }
	if !slices.ContainsFunc(d.PartitionKeys, isInPattern) {
		r.Fail(patternKey, "name a column, as in $"+d.PartitionKeys[0], "names no partition column")
	}
	var err error
	p.parseTime, err = expr.TimeParser(r.String(formatterKey, ""))
	if err != nil {
		r.Fail(formatterKey, "write a pattern such as yyyyMMdd", "cannot be used: %v", err)
	}
	return p
}

// Expired returns the partitions to drop now, each as its encoded values, as in paimon.BucketID.Partition. If more than
// countMax have expired, it returns the oldest. A partition whose values cannot be parsed as a time never expires, and
// its text is returned in unreadable.
func (p *PartitionExpiry) Expired(
	t *paimon.Table, state *paimon.State, now time.Time,
) (expired map[string]bool, unreadable []string, err error) {
	// times holds the time of each partition, in Unix milliseconds.
	var times map[string]int64
	if p.byUpdateTime {
		times = updateTimes(state, now)
	} else {
		times, unreadable, err = p.valueTimes(t, state)
		if err != nil {
			return nil, nil, err
		}
	}
	var old []string
	for partition, millis := range times {
		if millis < now.Add(-p.age).UnixMilli() {
			old = append(old, partition)
		}
	}
	slices.SortFunc(old, func(a, b string) int {
		return cmp.Or(cmp.Compare(times[a], times[b]), strings.Compare(a, b))
	})
	expired = map[string]bool{}
	for _, partition := range old[:min(len(old), p.countMax)] {
		expired[partition] = true
	}
	return expired, unreadable, nil
}

// updateTimes returns the creation time of each partition's newest file. A file without that time counts as created
// now.
func updateTimes(state *paimon.State, now time.Time) map[string]int64 {
	times := map[string]int64{}
	for _, bucket := range state.Buckets() {
		for _, f := range bucket.Files {
			created := now.UnixMilli()
			if f.CreationMillis != nil {
				created = *f.CreationMillis
			}
			times[bucket.ID.Partition] = max(times[bucket.ID.Partition], created)
		}
	}
	return times
}

// valueTimes parses each partition's values as a time.
func (p *PartitionExpiry) valueTimes(
	t *paimon.Table, state *paimon.State,
) (times map[string]int64, unreadable []string, err error) {
	times = map[string]int64{}
	for _, bucket := range state.Buckets() {
		text, err := p.fillPattern(t, bucket.ID)
		if err != nil {
			return nil, nil, err
		}
		if wallClock, ok := p.parseTime(text); ok {
			times[bucket.ID.Partition] = wallClock.Instant(p.zone).N
		} else {
			unreadable = append(unreadable, text)
		}
	}
	return times, slices.Compact(unreadable), nil // The buckets of one partition are adjacent.
}

// fillPattern replaces each $column in the pattern with a partition's value.
func (p *PartitionExpiry) fillPattern(t *paimon.Table, id paimon.BucketID) (string, error) {
	texts, err := t.PartitionTexts(id, false)
	if err != nil {
		return "", err
	}
	columns := t.Schema.PartitionKeys
	// Longer names are tried first, so that $dt does not match the start of $dt2.
	longestFirst := slices.SortedFunc(slices.Values(columns), func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, name := range longestFirst {
		pairs = append(pairs, "$"+name, texts[slices.Index(columns, name)])
	}
	return strings.NewReplacer(pairs...).Replace(p.pattern), nil
}
