package jobs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"merger/internal/source"
)

const (
	partitions = 2
	keys       = 7
	// pollInterval is how often a consumer that has caught up looks for records.
	pollInterval = 200 * time.Millisecond
)

// record is what a topic holds at an offset.
type record struct {
	topic     string
	partition int32
	offset    int64

	key int64
	// weight is random, so that no two mistakes cancel out in a sum.
	weight int64
	// kind decides which tables want the record.
	kind string
	// malformed is set if the record is no JSON, and so must become a dead letter.
	malformed bool
}

// recordAt derives a record from its place and the seed, so that the audit needs no copy of the topics.
func recordAt(seed uint64, topic string, partition int32, offset int64) record {
	hash := xxhash.Sum64(fmt.Appendf(nil, "%d %s %d %d", seed, topic, partition, offset))
	r := record{topic: topic, partition: partition, offset: offset}
	r.key = int64(hash % keys)
	r.weight = int64(hash >> 32)
	r.kind = []string{"click", "view", "other"}[hash>>8%3]
	if hash>>12%40 == 0 {
		r.kind = "rare"
	}
	r.malformed = hash>>20%60 == 0
	return r
}

func (r record) message() []byte {
	if r.malformed {
		return []byte(`{"id": `)
	}
	return fmt.Appendf(nil, `{"id": %d, "weight": %d, "kind": %q}`, r.key, r.weight, r.kind)
}

// topic stands in for a Kafka topic that keeps all its records.
type topic struct {
	name string
	seed uint64
	// ends holds the next offset of each partition.
	ends [partitions]atomic.Int64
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
	for partition := range int32(partitions) {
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
		message := recordAt(c.seed, c.name, start.Partition, offset).message()
		batch.Records = append(batch.Records, source.Record{
			Value:  message,
			Offset: offset,
			Millis: time.Now().UnixMilli(),
			Kafka:  &kgo.Record{Topic: c.name, Partition: start.Partition, Offset: offset, Value: message},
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
