package verify

import (
	"fmt"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// A stream is one Kafka partition or one file. Its records give events: inserts, updates and deletes of the table's
// rows. A dead letter is a bad record that the job has stored aside, so the table lacks some or all of its events. The
// table's keys are hashed into buckets. If several processes share the job, each writes some of the buckets, and the
// buckets may have read a stream to different offsets.

// batchReader turns the records of one source into the events that the table has applied. It serves one goroutine at
// a time.
type batchReader struct {
	table    *catalog.Table
	plan     *config.Source
	progress checkpoint.SourceProgress
	omitted  reread.Omissions
	rereader *runtime.Rereader
	router   *paimon.Router

	// events holds the events of the current batch of records.
	events lsm.Batch
	// bucketEnds holds the offset up to which each bucket has read the current stream. It is nil if all buckets have
	// read equally far, since the source has been set to stop at that offset.
	bucketEnds []int64
	// omission says which events of the current record the table lacks.
	omission *reread.Omission
	key      []byte
}

func (r *recomputation) newBatchReader(plan *config.Source, history *connector.History) *batchReader {
	b := &batchReader{
		table:    r.table,
		plan:     plan,
		progress: r.progress.Sources[plan.Name],
		omitted:  r.omitted,
		router:   r.table.NewRouter(),
	}
	b.rereader = runtime.NewRereader(plan, history, r.table, runtime.RereadHooks{
		Event:  b.takeEvent,
		Copies: r.copies,
		Copied: b.takeChange,
		// A record with new fields would stop the reading until the table is altered, and verify alters no table.
		IgnoresNewFields: true,
	})
	return b
}

// read replaces the reader's events with those of a batch. It counts the records that fail now, although the job has
// stored no dead letter for them.
func (b *batchReader) read(batch *source.Batch, streamNumber int) (badRecords int64, err error) {
	b.events.Truncate(0)
	b.bucketEnds = b.findBucketEnds(batch.End.Stream)
	for i := range batch.Records {
		record := &batch.Records[i]
		b.omission = b.omitted[reread.RecordID(b.plan, batch.End, record.Offset)]
		if b.omission.IsWhole() {
			continue
		}
		eventsBefore := b.events.Len()
		bad, err := b.rereader.Read(batch.End.Stream, record, streamNumber)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", batch.End.Place(record.Offset), err)
		}
		if bad == nil || bad.Stage == deadletter.Ignored {
			continue
		}
		b.events.Truncate(eventsBefore)
		if b.omission == nil {
			badRecords++
		}
	}
	return badRecords, nil
}

func (b *batchReader) findBucketEnds(stream source.Stream) []int64 {
	if b.progress.IsEven() {
		return nil
	}
	ends := make([]int64, max(1, b.table.Options.Buckets))
	for bucket := range ends {
		for _, position := range b.progress.Of(int32(bucket)).Positions {
			if position.Stream == stream {
				ends[bucket] = position.Offset
			}
		}
	}
	return ends
}

func (b *batchReader) takeEvent(event *value.Event) {
	bucket := b.router.Route(event.Values)
	isUnread := b.bucketEnds != nil && event.Origin.Offset >= b.bucketEnds[bucket.Bucket]
	if isUnread || b.omission.Covers(event) {
		return
	}
	b.key = value.AppendKey(b.key[:0], b.table.Schema.Fields, b.table.EventKey, event.Values)
	b.events.Add(bucket, b.key, event)
}

// takeChange takes a change for one of the table's copies of its sources' current rows.
func (b *batchReader) takeChange(input value.BucketID, key []byte, change *value.Event) {
	if b.omission == nil {
		b.events.Add(input, key, change)
	}
}
