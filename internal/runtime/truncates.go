package runtime

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/sink"
)

// A mirror is a source whose key is the table's key, and a feed is one SELECT from a source into a table. A stream is a
// Kafka partition or a file. This file carries the truncates of a mirror's database table from the workers to the
// commit, where package exec applies them. A checkpoint is the events (rows bound for the table) and the positions in
// the streams that one commit publishes.

// Truncate is a truncate that waits for its commit.
type Truncate struct {
	*exec.Truncate
	feed   *config.Feed
	stream streamKey
}

// truncate is a feed's only step for a change that truncates a database table, unless the table's copy of the source's
// rows is known to have all rows of that table.
func (c *converter) truncate(f *feed, change *decode.Change) error {
	r := f.route
	f.Reset()
	switch {
	case r.encoder == nil:
	case r.encoder.HasKeylessChanges():
		return connector.ErrTruncateWithoutKey
	case f.NeedsOldValues() && !r.encoder.IsPartial():
		return nil // The feed cannot be that of a mirror, so the copy has got the truncate.
	}
	t, err := f.Truncate(change, c.origin, c.record.Millis)
	if t == nil || err != nil {
		return err
	}
	ranges := c.starts[r.index].ranges
	offset := c.origin.Offset
	t.TakesBucket = func(bucket int32) bool { return ranges.takes(bucket, offset) }
	r.truncates = append(r.truncates, Truncate{t, f.plan, streamKey{c.plan.Name, c.stream}})
	if c.onTruncate != nil {
		c.onTruncate(r)
	}
	return nil
}

// Truncation applies the truncates of one table's mirrors.
type Truncation struct {
	// Log holds the truncates that the table has stored, and those that have been applied since.
	Log exec.TruncateLog

	table *catalog.Table
	// sources are those of the job that feed the table.
	sources []*config.Source
	// hasOtherSources is set if the table has had more than one source.
	hasOtherSources bool
	logger          *zap.Logger
}

// LoadTruncation reads the truncates that any bucket of a table has read from some sources.
func LoadTruncation(
	table *catalog.Table, sources []*config.Source, progress checkpoint.Progress, logger *zap.Logger,
) (*Truncation, error) {
	t := &Truncation{table: table, sources: sources, logger: logger}
	t.hasOtherSources = len(sources) > 1 || len(progress.Sources) > 1
	for _, from := range sources {
		for _, buckets := range progress.Sources[from.Name].All() {
			for i := range buckets.Positions {
				if err := t.Log.AddStored(from.Name, &buckets.Positions[i]); err != nil {
					return nil, SourceError(from.Name, err)
				}
			}
		}
	}
	return t, nil
}

// Apply prepares a commit's events for its truncates, and for the earlier ones. The caller must call release after the
// commit.
func (t *Truncation) Apply(
	ctx context.Context, table *sink.Sink, truncates []Truncate, events *lsm.Buffer,
) (release func(), err error) {
	if len(truncates) == 0 && t.Log.IsEmpty() {
		return func() {}, nil
	}
	removals := table.NewSorter()
	events.Skip(t.Log.Removes)
	events.ComeAfter(&removals.Buffer)
	release = func() {
		events.Skip(nil)
		events.ComeAfter(nil)
		removals.Release()
	}
	return release, t.Remove(ctx, table, truncates, removals)
}

// Remove adds to removals an event for each stored row that some truncates change.
func (t *Truncation) Remove(ctx context.Context, table *sink.Sink, truncates []Truncate, removals *lsm.Sorter) error {
	if len(truncates) == 0 {
		return nil
	}
	var removing []*exec.Truncate
	for _, truncate := range truncates {
		t.add(truncate)
		removing = append(removing, truncate.Truncate)
	}
	undecided, err := exec.RemoveTruncated(ctx, table, removing, removals)
	if undecided > 0 {
		t.logger.Warn("a truncate has left rows that do not record their database table, since an earlier release, a "+
			"statement or another source has written them; DELETE those that came from the truncated table",
			zap.Int64("rows", undecided))
	}
	return err
}

// RemovalOf is Remove for one stored row. It returns nil if the truncate does not change the row.
func (t *Truncation) RemovalOf(truncate Truncate, row *value.Row) (*value.Event, error) {
	t.add(truncate)
	return truncate.RemovalOf(t.table, row)
}

// add logs a truncate, and tells it what the table's other sources write.
func (t *Truncation) add(truncate Truncate) {
	t.Log.Add(truncate.stream.sourceName, truncate.stream.Stream, truncate.Truncate)
	truncate.HasOtherSources = t.hasOtherSources
	truncate.OtherColumns = nil
	for _, from := range t.sources {
		if from.Name == truncate.stream.sourceName {
			continue
		}
		for _, feed := range from.FeedsInto(t.table) {
			for _, output := range feed.Outputs {
				truncate.OtherColumns = append(truncate.OtherColumns, output.Column)
			}
		}
	}
}

// applyTruncates prepares a checkpoint's events and positions for its truncates, and for those of earlier commits. The
// caller must call release after the commit.
func (w *writer) applyTruncates(ctx context.Context, p *pendingCheckpoint) (release func(), err error) {
	truncation, err := LoadTruncation(w.table, w.sources(), w.sink.Progress(), w.log)
	if err != nil {
		return func() {}, err
	}
	release, err = truncation.Apply(ctx, w.sink, newestTruncates(p), p.events)
	// A position comes from the table that is furthest behind, which need not be this table.
	for key, position := range p.positions {
		position.Truncates = truncation.Log.Encode(key.sourceName, key.Stream)
		p.positions[key] = position
	}
	return release, err
}

// newestTruncates returns a checkpoint's truncates, without those that have been cut from it after a bad record, and
// without those that a later truncate makes needless.
func newestTruncates(p *pendingCheckpoint) (newest []Truncate) {
	for _, t := range p.truncates {
		if position, hasMoved := p.positions[t.stream]; !hasMoved || t.Origin().Offset >= position.Offset {
			continue
		}
		newest = slices.DeleteFunc(newest, func(earlier Truncate) bool {
			return earlier.feed == t.feed && earlier.stream == t.stream && t.Supersedes(earlier.Truncate)
		})
		newest = append(newest, t)
	}
	return newest
}

// withdrawTruncates drops the truncates that a bad record has given a route.
func (r *route) withdrawTruncates(stream source.Stream, offset int64) {
	r.truncates = slices.DeleteFunc(r.truncates, func(t Truncate) bool {
		return t.stream.Stream == stream && t.Origin().Offset == offset
	})
}
