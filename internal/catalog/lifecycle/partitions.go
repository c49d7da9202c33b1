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

const partitionAgeKey = "partition.expiration-time"

// Partitions expires those that are old by their values, or that have not been written for long.
type Partitions struct {
	// Interval is how often a job looks.
	Interval time.Duration
	age      time.Duration
	countMax int
	byUpdate bool
	pattern  string
	zone     *time.Location
	parse    func(string) (value.Value, bool)
}

func parsePartitions(r *option.Reader, d *schema.Table) *Partitions {
	const formatterKey, patternKey = "partition.timestamp-formatter", "partition.timestamp-pattern"
	if r.String(partitionAgeKey, "") == "" {
		return nil
	} else if len(d.PartitionKeys) == 0 {
		r.Fail(partitionAgeKey, "add PARTITIONED BY, or use '"+recordAgeKey+"'", "needs a partitioned table")
		return nil
	}
	p := &Partitions{
		age: r.Duration(partitionAgeKey, 0), Interval: r.Duration("partition.expiration-check-interval", time.Hour),
		countMax: int(r.Int("partition.expiration-max-num", 100, 1, math.MaxInt32)),
		byUpdate: r.Enum("partition.expiration-strategy", "values-time", "update-time") == "update-time",
		pattern:  r.String(patternKey, "$"+d.PartitionKeys[0]),
		zone:     parseZone(r),
	}
	if !slices.ContainsFunc(d.PartitionKeys, func(name string) bool { return strings.Contains(p.pattern, "$"+name) }) {
		r.Fail(patternKey, "write one as in $"+d.PartitionKeys[0], "names no partition column")
	}
	var err error
	p.parse, err = expr.TimeParser(r.String(formatterKey, ""))
	if err != nil {
		r.Fail(formatterKey, "write a pattern such as yyyyMMdd", "cannot be used: %v", err)
	}
	return p
}

// Expired returns the partitions to drop at a time, and describes those whose values spell no time.
func (p *Partitions) Expired(t *paimon.Table, state *paimon.State, now time.Time) (expired map[string]bool, unreadable []string, err error) {
	times := map[string]int64{}
	for _, b := range state.Buckets() {
		if p.byUpdate {
			for _, f := range b.Files {
				times[b.ID.Partition] = max(times[b.ID.Partition], *cmp.Or(f.CreationMillis, new(now.UnixMilli())))
			}
			continue
		}
		text, err := p.spell(t, b.ID)
		if err != nil {
			return nil, nil, err
		}
		if v, ok := p.parse(text); ok {
			times[b.ID.Partition] = v.Instant(p.zone).N
		} else {
			unreadable = append(unreadable, text)
		}
	}
	var old []string
	for partition, millis := range times {
		if millis < now.Add(-p.age).UnixMilli() {
			old = append(old, partition)
		}
	}
	slices.SortFunc(old, func(a, b string) int { return cmp.Or(cmp.Compare(times[a], times[b]), strings.Compare(a, b)) })
	expired = map[string]bool{}
	for _, partition := range old[:min(len(old), p.countMax)] {
		expired[partition] = true
	}
	return expired, slices.Compact(unreadable), nil
}

// spell fills the pattern with a partition's values. Longer names go first, so that $dt is not found in $dt2.
func (p *Partitions) spell(t *paimon.Table, id paimon.BucketID) (string, error) {
	texts, err := t.PartitionTexts(id, false)
	if err != nil {
		return "", err
	}
	var pairs []string
	for _, name := range slices.SortedFunc(slices.Values(t.Schema.PartitionKeys), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, "$"+name, texts[slices.Index(t.Schema.PartitionKeys, name)])
	}
	return strings.NewReplacer(pairs...).Replace(p.pattern), nil
}
