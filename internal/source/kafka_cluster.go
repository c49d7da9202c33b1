package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"merger/internal/base/suggest"
)

// This file asks the brokers which partitions and offsets a source's topics have. A Stream is one partition. A Position
// is the offset up to which a target table has read a partition, together with the id of the topic.

// errNotListed is the error of a partition whose offsets have not been requested, or were missing from the answer.
var errNotListed = errors.New("its offsets have not been listed")

// logRange is the range of offsets that a partition holds, as its broker reported it.
type logRange struct {
	topicID string
	// start is the first offset that the partition still holds.
	start int64
	// stable is the end of what this source may read. Under read_committed it is the last stable offset, where the
	// first open transaction begins. Otherwise it equals end.
	stable int64
	// end is the offset after the last record (the high watermark).
	end int64
	// err says why the offsets are unknown. Such a partition is called unavailable.
	err error
}

// isRecreated reports whether the topic has been deleted and created again since the table read up to p. It compares
// topic ids, so it reports false if either id is unknown.
func (r logRange) isRecreated(p Position) bool {
	known := cmp.Or(p.TopicID, p.LearnedTopicID)
	return r.topicID != known && r.topicID != "" && known != ""
}

// withTopicID returns p with LearnedTopicID set, if p has no topic id because the brokers were too old to have ids when
// the table began to read.
func (r logRange) withTopicID(p Position) Position {
	if p.TopicID == "" && p.LearnedTopicID == "" {
		p.LearnedTopicID = r.topicID
	}
	return p
}

// startAt returns the position of a table that begins to read the partition at an offset.
func (r logRange) startAt(stream Stream, offset int64) Position {
	return Position{Stream: stream, Offset: offset, Start: offset, TopicID: r.topicID, LeaderEpoch: noEpoch}
}

// cluster is the brokers' description of the source's topics at one moment.
type cluster struct {
	brokerCount int
	topics      []string
	partitions  map[Stream]logRange
}

// streams returns the partitions in order.
func (c *cluster) streams() []Stream {
	return slices.SortedFunc(maps.Keys(c.partitions), Stream.Compare)
}

// describe returns the source's topics with the offsets of every partition. It retries until the source's timeout if
// any partition is unavailable.
func (k *kafkaSource) describe(ctx context.Context) (*cluster, error) {
	return k.describeWithout(ctx, nil)
}

// describeWithout is like describe, but does not wait for the partitions of the positions in the parameter optional,
// provided that at least one partition is available. An optional partition that is unavailable has its err set in the
// result.
func (k *kafkaSource) describeWithout(ctx context.Context, optional []Position) (c *cluster, err error) {
	isOptional := streamsOf(optional)
	err = k.retry(ctx, func(ctx context.Context) (err error) {
		c, err = k.findPartitions(ctx)
		if err != nil {
			return err
		}
		required := c.streams()
		k.listRanges(ctx, c, required)
		anyIsAvailable := slices.ContainsFunc(required, func(s Stream) bool { return c.partitions[s].err == nil })
		if anyIsAvailable {
			required = slices.DeleteFunc(required, func(s Stream) bool { return isOptional[s] })
		}
		return c.checkAvailable(required)
	})
	if err != nil {
		return nil, k.explainFailure(err)
	}
	return c, nil
}

func streamsOf(positions []Position) map[Stream]bool {
	streams := make(map[Stream]bool, len(positions))
	for _, p := range positions {
		streams[p.Stream] = true
	}
	return streams
}

func (c *cluster) checkAvailable(streams []Stream) error {
	for _, stream := range streams {
		if err := c.partitions[stream].err; err != nil {
			return unavailablePartitionError{stream, err}
		}
	}
	return nil
}

// findPartitions returns the source's topics and partitions. The offsets are not filled in; listRanges does that.
func (k *kafkaSource) findPartitions(ctx context.Context) (*cluster, error) {
	metadata, err := k.admin.Metadata(ctx, k.topics...)
	if err != nil {
		return nil, err
	}
	c := &cluster{brokerCount: len(metadata.Brokers), partitions: map[Stream]logRange{}}
	for _, topic := range metadata.Topics.Sorted() {
		switch {
		case k.pattern != nil && (topic.IsInternal || !k.pattern.MatchString(topic.Topic)):
			continue
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			return nil, k.explainMissing(ctx, topic.Topic)
		case topic.Err != nil:
			return nil, fmt.Errorf("topic %s: %w", topic.Topic, topic.Err)
		}
		c.topics = append(c.topics, topic.Topic)
		for number, partition := range topic.Partitions {
			r := logRange{topicID: formatTopicID(topic.ID), err: errNotListed}
			if partition.Leader < 0 {
				r.err = kerr.LeaderNotAvailable
			}
			c.partitions[Stream{Topic: topic.Topic, Partition: number}] = r
		}
	}
	return c, nil
}

// missingTopicError reports that a topic named in the option 'topic' does not exist.
type missingTopicError struct{ error }

// explainMissing returns a missingTopicError, which suggests a topic with a similar name if there is one.
func (k *kafkaSource) explainMissing(ctx context.Context, topic string) error {
	hint := "create it, or correct 'topic'"
	if all, err := k.admin.ListTopics(ctx); err == nil && suggest.Closest(topic, all.Names()) != "" {
		hint = suggest.Hint(topic, all.Names())
	}
	return missingTopicError{fmt.Errorf("there is no topic %s at %s; %s", topic, strings.Join(k.brokers, ","), hint)}
}

// formatTopicID formats a topic's id as Kafka's tools do. Brokers before Kafka 2.8 have no topic ids, which gives "".
func formatTopicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// checkPosition returns an error if reading on from a position would skip or repeat records: the topic was recreated,
// retention has deleted unread records, or the log was truncated. Left alone, the Kafka client would silently move to
// the nearest valid offset.
//
// The offsets of an unavailable partition cannot be checked, so the caller must check again before it reads.
func (c *cluster) checkPosition(p Position) error {
	if !slices.Contains(c.topics, p.Topic) {
		return nil // The source no longer reads this stream.
	}
	r, exists := c.partitions[p.Stream]
	isAvailable := r.err == nil
	switch {
	case !exists, r.isRecreated(p):
		return fmt.Errorf("the topic %s was deleted and created again since the table read it, so the table's offsets "+
			"mean nothing in it; to merge the new topic from its start, run %s", p.Topic, resetCommand)
	case isAvailable && p.Offset < r.start:
		return fmt.Errorf("%s has lost offsets %d to %d, which the table has not read; raise the topic's retention, "+
			"and to go on without them run %s", p.Stream, p.Offset, r.start-1, resetCommand)
	case isAvailable && p.Offset > r.end:
		return fmt.Errorf("%s was truncated: the table has read offsets %d to %d, which the log no longer holds; "+
			"to go on from its end, run %s", p.Stream, r.end, p.Offset-1, resetCommand)
	}
	return nil
}
