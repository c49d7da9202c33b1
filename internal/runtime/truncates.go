package runtime

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/source"
	"merger/internal/source/connector"
)

// A mirror is a source whose key is the table's key, and a feed is one SELECT from a source into a table. A stream is a
// Kafka partition or a file. This file carries the truncates of a mirror's database table from the workers to the
// commit, where package exec applies them. A checkpoint is the events (rows bound for the table) and the positions in
// the streams that one commit publishes.

// pendingTruncate is a truncate that waits for its commit.
type pendingTruncate struct {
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
	r.truncates = append(r.truncates, pendingTruncate{t, f.plan, streamKey{c.plan.Name, c.stream}})
	if c.onTruncate != nil {
		c.onTruncate(r)
	}
	return nil
}

// applyTruncates prepares a checkpoint's events and positions for its truncates, and for those of earlier commits. The
// caller must call release after the commit.
func (w *writer) applyTruncates(ctx context.Context, p *pendingCheckpoint) (release func(), err error) {
	release = func() {}
	log, err := w.storedTruncates()
	if err != nil {
		return release, err
	}
	truncates := newestTruncates(p)
	var removing []*exec.Truncate
	for _, t := range truncates {
		log.Add(t.stream.sourceName, t.stream.Stream, t.Truncate)
		w.describeOtherSources(t)
		removing = append(removing, t.Truncate)
	}
	// A position comes from the table that is furthest behind, which need not be this table.
	for key, position := range p.positions {
		position.Truncates = log.Encode(key.sourceName, key.Stream)
		p.positions[key] = position
	}
	if log.IsEmpty() {
		return release, nil
	}
	p.events.Skip(log.Removes)
	if len(removing) == 0 {
		return func() { p.events.Skip(nil) }, nil
	}

	removals := w.sink.NewSorter()
	p.events.ComeAfter(&removals.Buffer)
	release = func() {
		p.events.Skip(nil)
		p.events.ComeAfter(nil)
		removals.Release()
	}
	undecided, err := exec.RemoveTruncated(ctx, w.sink, removing, removals)
	if undecided > 0 {
		w.log.Warn("a truncate has left rows that do not record their database table, since an earlier release, a "+
			"statement or another source has written them; DELETE those that came from the truncated table",
			zap.Int64("rows", undecided))
	}
	return release, err
}

// storedTruncates returns the truncates that any bucket of the table has read from the job's sources.
func (w *writer) storedTruncates() (*exec.TruncateLog, error) {
	log := &exec.TruncateLog{}
	for _, in := range w.inputs {
		for _, buckets := range w.sink.Progress().Sources[in.plan.Name].All() {
			for i := range buckets.Positions {
				if err := log.AddStored(in.plan.Name, &buckets.Positions[i]); err != nil {
					return nil, SourceError(in.plan.Name, err)
				}
			}
		}
	}
	return log, nil
}

// newestTruncates returns a checkpoint's truncates, without those that have been cut from it after a bad record, and
// without those that a later truncate makes needless.
func newestTruncates(p *pendingCheckpoint) (newest []pendingTruncate) {
	for _, t := range p.truncates {
		if position, hasMoved := p.positions[t.stream]; !hasMoved || t.Origin().Offset >= position.Offset {
			continue
		}
		newest = slices.DeleteFunc(newest, func(earlier pendingTruncate) bool {
			return earlier.feed == t.feed && earlier.stream == t.stream && t.Supersedes(earlier.Truncate)
		})
		newest = append(newest, t)
	}
	return newest
}

// describeOtherSources tells a truncate what the table's other sources write.
func (w *writer) describeOtherSources(t pendingTruncate) {
	t.HasOtherSources = len(w.inputs) > 1 || len(w.sink.Progress().Sources) > 1
	t.OtherColumns = nil
	for _, in := range w.inputs {
		if in.plan.Name == t.stream.sourceName {
			continue
		}
		for _, feed := range in.plan.FeedsInto(w.table) {
			for _, output := range feed.Outputs {
				t.OtherColumns = append(t.OtherColumns, output.Column)
			}
		}
	}
}

// withdrawTruncates drops the truncates that a bad record has given a route.
func (r *route) withdrawTruncates(stream source.Stream, offset int64) {
	r.truncates = slices.DeleteFunc(r.truncates, func(t pendingTruncate) bool {
		return t.stream.Stream == stream && t.Origin().Offset == offset
	})
}
