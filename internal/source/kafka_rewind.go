package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// To verify a table, or to replay a dead letter (to apply a bad record that was stored and skipped), merger reads again
// the records that the table has already read. This file sets a Kafka source up for that. In each partition, the table
// has read from Position.Start up to Position.Offset.

// Rewind implements Source.
func (k *kafkaSource) Rewind(ctx context.Context, read []Position) (starts []Position, err error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	k.rewindEnds = map[Stream]int64{}
	for _, p := range read {
		switch r, exists := c.partitions[p.Stream]; {
		case p.Offset == p.Start:
			continue // The table has read nothing from this partition.
		case !slices.Contains(c.topics, p.Topic):
			k.runtime.Log.Warn(noLongerRead, zap.Stringer("stream", p.Stream))
			continue
		case !exists, r.isRecreated(p):
			return nil, fmt.Errorf("%w: the topic %s was deleted and created again", ErrHistory, p.Topic)
		case p.Start < r.start:
			lastLost := min(r.start, p.Offset) - 1
			return nil, fmt.Errorf("%w: %s has lost offsets %d to %d", ErrHistory, p.Stream, p.Start, lastLost)
		case p.Offset > r.end:
			return nil, fmt.Errorf("%w: %s has lost offsets %d to %d", ErrHistory, p.Stream, r.end, p.Offset-1)
		}
		k.rewindEnds[p.Stream] = p.Offset
		p.Offset = p.Start
		p.LeaderEpoch = noEpoch
		starts = append(starts, p)
	}
	k.warnOfCompaction(ctx, c.topics)
	return starts, nil
}

// warnOfCompaction logs a warning for each topic with log compaction, which may have removed records that the table has
// read.
func (k *kafkaSource) warnOfCompaction(ctx context.Context, topics []string) {
	// The error is ignored, because a consumer's login may lack the permission to describe configurations.
	configs, _ := k.admin.DescribeTopicConfigs(ctx, topics...)
	for _, topic := range configs {
		for _, c := range topic.Configs {
			if c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact") {
				k.runtime.Log.Warn("the topic is compacted, so it may no longer hold enough history; "+
					"aggregates can differ", zap.String("topic", topic.Name))
			}
		}
	}
}
