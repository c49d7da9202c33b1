package runtime

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// Part is what one instance of a group does of a job.
type Part struct {
	// Buckets lists them by the location of their table. It does not open a table of which it has none.
	Buckets map[string][]int32
	// Name starts its tokens.
	Name string
	// Yields reports whether it must leave a bucket to the run with a token.
	Yields func(token string) bool
}

// window is the offsets of a stream that a bucket takes.
type window struct{ from, to int64 }

// windows has one for each bucket. Nil takes everything.
type windows []window

func (ws windows) takes(bucket int32, offset int64) bool {
	return ws == nil || (offset >= ws[bucket].from && offset < ws[bucket].to)
}

// newWindows returns those of a stream, given for each bucket whether it is wanted, and its position, which may be missing.
func newWindows(count int, owns func(int32) bool, s checkpoint.SourceProgress, stream source.Stream) (ws windows, lowest source.Position) {
	alike := true
	first := true
	for bucket := range int32(count) {
		p := source.Position{Stream: stream}
		if at := slices.IndexFunc(s.Positions, p.SameStream); at >= 0 {
			p = s.Of(bucket).Positions[at]
		}
		ws = append(ws, window{p.Offset, math.MaxInt64})
		if !owns(bucket) {
			ws[bucket] = window{}
		} else if first || p.Order(lowest) < 0 {
			lowest = p
			first = false
		}
		alike = alike && ws[bucket] == ws[0] && owns(bucket)
	}
	if alike {
		return nil, lowest
	}
	return ws, lowest
}

// peeker tells the bucket of a feed's events without decoding their record, where it can.
type peeker struct {
	lane *lane
	// peeks are parallel to columns, which decide the bucket.
	peeks   []connector.Peek
	columns []int
	row     []value.Value
	// bucket is that of the current record, if known is set.
	bucket int32
	known  bool
}

func newPeeker(plan *config.Feed, c *connector.Connector, l *lane) *peeker {
	fields := plan.Table.Schema.Fields
	p := &peeker{lane: l, row: make([]value.Value, len(fields))}
	if !plan.Table.HasKey() {
		return p
	}
	for _, column := range fields.Indexes(plan.Table.Options.BucketKey) {
		at := slices.IndexFunc(plan.Outputs, func(o config.Output) bool { return o.Column == column })
		from, isCopy := plan.Outputs[at].AsCheckedColumn()
		if !isCopy || c.Peek(from) == nil {
			return &peeker{lane: l}
		}
		p.peeks = append(p.peeks, c.Peek(from))
		p.columns = append(p.columns, column)
	}
	return p
}

// look finds the bucket of a record. If it cannot tell, the bucket is 0 and is not known.
func (p *peeker) look(record *source.Record) {
	p.bucket = 0
	p.known = p.peeks != nil
	for i := 0; p.known && i < len(p.peeks); i++ {
		p.row[p.columns[i]], p.known = p.peeks[i](record)
	}
	if p.known {
		p.bucket = p.lane.router.Number(p.row)
	}
}

// skips reports whether a record is sure to have nothing for the buckets that the worker's lanes take.
func (w *worker) skips(record *source.Record) bool {
	skips := true
	for _, f := range w.feeds {
		f.peeker.look(record)
		skips = skips && f.peeker.known && !f.lane.windows.takes(f.peeker.bucket, record.Offset)
	}
	return skips
}

// bucketKeys identifies, for each source of a table, the expressions from which its records get their buckets.
func (j *Job) bucketKeys(table *catalog.Table) checkpoint.BucketKeys {
	keys := checkpoint.BucketKeys{}
	columns := table.Schema.Fields.Indexes(table.Options.BucketKey)
	for _, s := range j.plan.Sources {
		for _, feed := range s.Feeds {
			if feed.Table != table {
				continue
			}
			var spellings []string
			for _, o := range feed.Outputs {
				if slices.Contains(columns, o.Column) {
					spellings = append(spellings, o.Spelling)
				}
			}
			keys[s.Name] = append(keys[s.Name], fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", spellings))))
		}
	}
	return keys
}
