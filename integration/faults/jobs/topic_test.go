package jobs

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"merger/integration/internal/shop"
	"merger/internal/source"
)

// pollInterval is how often a consumer that has caught up looks for records.
const pollInterval = 200 * time.Millisecond

// offsets holds an offset for each partition that a topic can have.
type offsets = shop.Offsets

// topic stands in for a Kafka topic that keeps all its records.
type topic struct {
	name       string
	partitions int32
	recordAt   func(partition int32, offset int64) *kgo.Record
	// ends holds the next offset of each partition.
	ends [shop.Partitions]atomic.Int64
}

func (t *topic) stream(partition int32) source.Stream {
	return source.Stream{Topic: t.name, Partition: partition}
}

// consumer is a source.Source that reads a topic, each partition on a goroutine of its own.
type consumer struct {
	*topic
	untilCaughtUp bool
	// next holds, by partition, the offset of the next record to read.
	next sync.Map
}

func (c *consumer) Resolve(_ context.Context, stored []source.Position, _ bool) ([]source.Position, error) {
	resolved := slices.Clone(stored)
	for partition := range c.partitions {
		start := source.Position{Stream: c.stream(partition)}
		if !slices.ContainsFunc(stored, start.SameStream) {
			resolved = append(resolved, start)
		}
	}
	return resolved, nil
}

func (c *consumer) Read(ctx context.Context, from []source.Position, handle func(*source.Batch) error) error {
	readers, ctx := errgroup.WithContext(ctx)
	for _, position := range from {
		readers.Go(func() error { return c.readPartition(ctx, position, handle) })
	}
	return readers.Wait()
}

func (c *consumer) readPartition(
	ctx context.Context, position source.Position, handle func(*source.Batch) error,
) error {
	const batchRecordsMax = 5
	for ctx.Err() == nil {
		c.next.Store(position.Partition, position.Offset)
		count := min(batchRecordsMax, c.ends[position.Partition].Load()-position.Offset)
		if count > 0 {
			batch := c.batchAt(position, count)
			if err := handle(batch); err != nil {
				return err
			}
			position = batch.End
			continue
		}
		if c.untilCaughtUp {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
	return ctx.Err()
}

func (c *consumer) batchAt(start source.Position, count int64) *source.Batch {
	before := func(i int) source.Position {
		position := start
		position.Offset += int64(i)
		return position
	}
	batch := &source.Batch{End: before(int(count)), Before: before}
	for offset := start.Offset; offset < start.Offset+count; offset++ {
		record := c.recordAt(start.Partition, offset)
		batch.Records = append(batch.Records, source.Record{
			Value:  record.Value,
			Offset: offset,
			Millis: time.Now().UnixMilli(),
			Kafka:  record,
		})
	}
	return batch
}

func (c *consumer) Rewind(context.Context, []source.Position) ([]source.Position, error) {
	return nil, source.ErrHistory
}

func (c *consumer) Seek(_ context.Context, from source.Position, offset int64) (source.Position, error) {
	from.Offset = offset
	return from, nil
}

func (c *consumer) Lag() (lag int64) {
	for partition, next := range c.next.Range {
		lag += c.ends[partition.(int32)].Load() - next.(int64)
	}
	return lag
}

func (*consumer) Announce(context.Context, []source.Position) {}

func (*consumer) Close() {}
