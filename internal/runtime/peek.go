package runtime

import (
	"slices"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// A feed is one SELECT from a source into a table. It turns the source's records into events: rows bound for that
// table. The hash of an event's bucket key picks its bucket. Where several processes (the instances of a group) share a
// job, each reads every record, and keeps only the events for its own buckets.

// peekingFeedsMax is the most feeds for which peeking at every record pays. With more, decoding the record is cheaper.
const peekingFeedsMax = 8

// peeker finds the bucket of a record's events without decoding the record. That is possible if each column of the
// bucket key is a field of the record that the SELECT copies unchanged. An instance of a group uses it to skip the
// records of other instances.
type peeker struct {
	router *paimon.Router
	// columns are the table's bucket key. It is nil if peeking is impossible.
	columns []int
	// peeks has a function for each of the columns, which finds its value in a record.
	peeks []connector.Peek
	// row is a row of the table in which only the bucket key is set.
	row []value.Value
	// isKnown is set if the last look has found the bucket.
	isKnown bool
	// bucket is what the last look has found, or 0.
	bucket int32
}

func newPeeker(feed *config.Feed, from *connector.Connector, router *paimon.Router) *peeker {
	if !feed.Table.Supports(catalog.Rescale) {
		return &peeker{}
	}
	fields := feed.Table.Schema.Fields
	p := &peeker{router: router, row: make([]value.Value, len(fields))}
	for _, column := range fields.Indexes(feed.Table.Options.BucketKey) {
		at := slices.IndexFunc(feed.Outputs, func(output plan.Output) bool { return output.Column == column })
		sourceColumn, isCopy := feed.Outputs[at].AsCheckedColumn()
		if !isCopy || from.Peek(sourceColumn) == nil {
			return &peeker{}
		}
		p.peeks = append(p.peeks, from.Peek(sourceColumn))
		p.columns = append(p.columns, column)
	}
	return p
}

// look sets isKnown and bucket for a record.
func (p *peeker) look(record *source.Record) {
	p.bucket = 0
	p.isKnown = false
	for i, peek := range p.peeks {
		p.row[p.columns[i]], p.isKnown = peek(record)
		if !p.isKnown {
			return
		}
	}
	if p.isKnown {
		p.bucket = p.router.Number(p.row)
	}
}

// isForOtherBuckets peeks at a record, and reports whether it is sure to have no event for a bucket that this process
// writes and that has not read the record before.
func (w *worker) isForOtherBuckets(record *source.Record) bool {
	w.hasPeeked = true
	forOthers := true
	for _, f := range w.feeds {
		f.peeker.look(record)
		if !f.peeker.isKnown || w.starts[f.route.index].ranges.takes(f.peeker.bucket, record.Offset) {
			forOthers = false
		}
	}
	return forOthers
}
