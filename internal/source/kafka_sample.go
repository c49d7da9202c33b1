package source

import (
	"context"
	"slices"

	"go.uber.org/zap"
)

// Sampler is a Source whose streams are read in no fixed order, and that can give a preview of their unread records.
// Kafka sources implement it.
type Sampler interface {
	// Sample calls handle as Read does, but only with the first and the last count unread records of each stream. It
	// leaves out each topic in which fewer than two streams have unread records.
	Sample(ctx context.Context, from []Position, count int64, handle func(*Batch) error) error
}

func (k *kafkaSource) Sample(ctx context.Context, from []Position, count int64, handle func(*Batch) error) error {
	c, err := k.describeWithout(ctx, from)
	if err != nil {
		return err
	}
	unreadStreams := map[string]int{}
	for _, p := range from {
		r := c.partitions[p.Stream]
		if r.err != nil {
			return r.err // A bounded read would wait for the partition.
		}
		if p.Offset < r.end {
			unreadStreams[p.Topic]++
		}
	}
	heads := slices.DeleteFunc(slices.Clone(from), func(p Position) bool {
		return p.Offset >= c.partitions[p.Stream].end || unreadStreams[p.Topic] < 2
	})
	var tails []Position
	for _, p := range heads {
		if end := c.partitions[p.Stream].end; p.Offset+count < end {
			p.Offset = max(p.Offset+count, end-count)
			p.LeaderEpoch = noEpoch
			tails = append(tails, p)
		}
	}
	if err := k.readRanges(ctx, c, heads, count, handle); err != nil {
		return err
	}
	return k.readRanges(ctx, c, tails, count, handle)
}

// readRanges reads up to count offsets from each position, without any effect on k's own reading.
func (k *kafkaSource) readRanges(
	ctx context.Context, c *cluster, from []Position, count int64, handle func(*Batch) error,
) error {
	if len(from) == 0 {
		return nil
	}
	reader := &kafkaSource{
		KafkaConfig: k.KafkaConfig,
		runtime:     Runtime{MemoryBytes: k.runtime.MemoryBytes, Log: zap.NewNop()},
		client:      k.client,
		admin:       k.admin,
		rewindEnds:  map[Stream]int64{},
	}
	for _, p := range from {
		r := c.partitions[p.Stream]
		end := r.end
		if k.readCommitted {
			end = r.stable
		}
		reader.rewindEnds[p.Stream] = min(p.Offset+count, end)
	}
	return reader.Read(ctx, from, handle)
}
