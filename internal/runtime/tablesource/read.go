package tablesource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"merger/checkpoint"
	"merger/internal/decode"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink/changes"
)

// A step is the records of one snapshot: either all of its rows, or its changes.

// A batch ends when it has this many records, or this many bytes.
const (
	batchRecordsMax = 4096
	batchBytesMax   = 512 << 10
)

// Read implements source.Source. If the table's columns have changed or its history has broken, it fails with
// checkpoint.ErrAltered. The job must then be planned again, and call Resolve.
func (s *Source) Read(ctx context.Context, from []source.Position, handle func(*source.Batch) error) error {
	if len(from) == 0 {
		return nil
	}
	defer s.lag.Store(0)
	lastID, err := s.lastToRead(ctx)
	if err != nil {
		return err
	}
	out := &batcher{Source: s, rows: decode.NewTableRows(s.table.Schema.Fields), end: from[0], handle: handle}
	for out.end.Table.IsLoading || out.end.Table.Snapshot < lastID {
		err := s.readStep(ctx, out)
		if errors.Is(err, fs.ErrNotExist) {
			// The snapshot may have expired while it was read.
			_, brokenErr := s.checkHistory(ctx, out.end.Table)
			return cmp.Or(brokenErr, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lastToRead returns the id of the last snapshot whose changes Read gives.
func (s *Source) lastToRead(ctx context.Context) (int64, error) {
	switch {
	case s.config.IsPinned || s.isRewound:
		return 0, nil
	case !s.config.IsBatch && !s.runtime.UntilCaughtUp:
		return math.MaxInt64, nil
	}
	latest, err := s.table.LatestSnapshot(ctx)
	next, _ := latest.Next()
	return next - 1, err
}

// checkHistory is findLast for a reading that has begun.
func (s *Source) checkHistory(ctx context.Context, p source.TablePosition) (*paimon.Snapshot, error) {
	last, broken, err := s.findLast(ctx, p)
	if broken != "" {
		err = fmt.Errorf("%s; %w", broken, checkpoint.ErrAltered)
	}
	return last, err
}

func (s *Source) readStep(ctx context.Context, out *batcher) (err error) {
	p := out.end.Table
	var snapshot *paimon.Snapshot
	if !p.IsLoading {
		snapshot, err = s.awaitNext(ctx, p)
		if err != nil {
			return err
		}
	}
	last, err := s.checkHistory(ctx, p)
	if err != nil {
		return err
	}
	if p.IsLoading {
		snapshot = last
	}
	if err := s.checkColumns(ctx, p, snapshot); err != nil {
		return err
	}

	out.begin(snapshot)
	if p.Truncates {
		err = out.add(out.rows.AppendTruncate(out.data))
	}
	switch {
	case err != nil:
	case p.IsLoading:
		err = s.changes.Rows(ctx, snapshot, out.addChange)
	case s.changes.HasKey():
		err = s.changes.Of(ctx, last, snapshot, out.addChange)
	default:
		err = s.readInserts(ctx, last, snapshot, out)
	}
	if err != nil {
		return err
	}
	return out.finish(snapshot)
}

func (s *Source) awaitNext(ctx context.Context, p source.TablePosition) (*paimon.Snapshot, error) {
	interval := cmp.Or(s.config.PollInterval, changes.PollInterval)
	return changes.Await(ctx, s.table, p.Snapshot+1, interval, func() error {
		s.lag.Store(0)
		_, err := s.checkHistory(ctx, p)
		return err
	})
}

// checkColumns fails if a snapshot cannot be read with the columns that the job was planned for.
func (s *Source) checkColumns(ctx context.Context, p source.TablePosition, snapshot *paimon.Snapshot) error {
	// Without an earlier snapshot, nothing has shown yet that this is still the table that the job was planned for.
	if (p.IsLoading || p.Fingerprint == "") && s.table.CheckStored(ctx) != nil {
		if _, err := s.table.SnapshotIDs(ctx); err != nil {
			return err
		}
		return fmt.Errorf("%s has been created again; %w", s.table.Location(), checkpoint.ErrAltered)
	}
	if s.config.IsPinned {
		return nil
	}
	return s.changes.CheckColumns(ctx, snapshot)
}

// readInserts reads a snapshot's changes to a table without a key. Like Kafka's retention, the expiry of a partition
// takes back no row.
func (s *Source) readInserts(ctx context.Context, parent, snapshot *paimon.Snapshot, out *batcher) error {
	if expires, err := s.changes.ExpiresPartitions(ctx, parent, snapshot); expires || err != nil {
		return err
	}
	return s.changes.Of(ctx, parent, snapshot, func(kind value.Kind, row []value.Value) error {
		switch {
		case kind != value.Delete:
			return out.addChange(kind, row)
		case s.config.IgnoresRemovals:
			return nil
		}
		return fmt.Errorf("snapshot %d of %s has removed or changed rows, and a table without a key is read as a "+
			"stream of inserts; DROP the table that is filled from it, so that the job fills it anew, or keep the "+
			"removed rows there with /*+ OPTIONS('merger.removed-rows' = 'ignore') */", snapshot.ID, s.table.Location())
	})
}

// batcher gathers the records of the steps into batches.
type batcher struct {
	*Source
	rows   decode.TableRows
	handle func(*source.Batch) error
	// end is the position after the last batch.
	end source.Position

	// skipped counts the step's records that are yet to be passed over, because an earlier reading has given them.
	skipped int64
	// expected estimates the step's records.
	expected int64
	millis   int64
	// data holds the bytes of records, which are the next batch.
	data    []byte
	records []source.Record
}

// begin starts the step of a snapshot, which may be nil.
func (b *batcher) begin(snapshot *paimon.Snapshot) {
	b.skipped = b.end.Table.Records
	if snapshot == nil {
		return
	}
	b.millis = snapshot.TimeMillis
	b.expected = snapshot.DeltaRecordCount
	if b.end.Table.IsLoading {
		b.expected = snapshot.TotalRecordCount
	}
	b.lag.Store(max(1, b.expected))
}

func (b *batcher) addChange(kind value.Kind, row []value.Value) error {
	return b.add(b.rows.AppendChange(b.data, kind, row))
}

// add takes the record that has been appended to b.data.
func (b *batcher) add(extended []byte) error {
	if b.skipped > 0 {
		b.skipped--
		return nil
	}
	offset := b.end.Offset + int64(len(b.records))
	b.records = append(b.records, source.Record{Value: extended[len(b.data):], Offset: offset, Millis: b.millis})
	b.data = extended
	if len(b.records) < batchRecordsMax && len(b.data) < batchBytesMax {
		return nil
	}
	return b.flush(b.after(len(b.records)))
}

// after returns the position after some records of the next batch.
func (b *batcher) after(records int) source.Position {
	position := b.end
	position.Offset += int64(records)
	position.Table.Records += int64(records)
	if position.Table.IsWithinStep() {
		position.Table.Columns = b.columns
	}
	return position
}

// finish ends the step of a snapshot, which may be nil.
func (b *batcher) finish(snapshot *paimon.Snapshot) error {
	end := b.after(len(b.records) + 1)
	end.Table = loading(snapshot)
	end.Table.IsLoading = false
	end.Table.LacksRows = b.end.Table.LacksRows
	return b.flush(end)
}

func (b *batcher) flush(end source.Position) error {
	err := b.handle(&source.Batch{Records: b.records, End: end, Before: b.after})
	b.lag.Store(max(1, b.expected-end.Table.Records))
	b.end = end
	b.data = b.data[:0]
	b.records = b.records[:0]
	return err
}
