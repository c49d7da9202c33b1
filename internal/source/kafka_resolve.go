package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// This file decides where reading starts and stops in each Kafka partition (a Stream). A target table that has stored a
// position for a partition, which is the offset up to which it has read, continues there. Otherwise the source's
// options give an offsetSpec, such as "earliest" or a timestamp, which is turned into offsets by asking the brokers.

// Resolve implements Source.
func (k *kafkaSource) Resolve(ctx context.Context, stored []Position, fresh bool) ([]Position, error) {
	c, err := k.describeWithout(ctx, stored)
	if err != nil {
		return nil, err
	}
	positions := slices.Clone(stored)
	for i, p := range stored {
		if err := c.checkPosition(p); err != nil {
			return nil, err
		}
		positions[i] = c.partitions[p.Stream].withTopicID(p)
		k.storedPositions.Store(groupEntry{p.Stream, p.Offset, p.LeaderEpoch}, true)
	}
	// The startup options apply only when a table first reads Kafka, which includes a table whose source has been
	// redefined from files to Kafka. A partition that appears later is read from its beginning, so that no record is
	// missed.
	hasReadKafka := slices.ContainsFunc(stored, func(p Position) bool { return k.Reads(p.Stream) })
	start := offsetSpec{mode: earliestOffset}
	if fresh || (len(stored) > 0 && !hasReadKafka) {
		start = k.start
	}
	offsets, err := k.locateWithGroup(ctx, c, start)
	if err != nil {
		return nil, err
	}
	known := streamsOf(stored)
	for _, stream := range c.streams() {
		if known[stream] {
			continue
		}
		r := c.partitions[stream]
		offset, found := offsets[stream]
		if !found {
			offset, err = k.fallbackOffset(stream, r, start)
			if err != nil {
				return nil, err
			}
		}
		if offset < r.start || offset > r.end {
			return nil, fmt.Errorf("%s cannot start at offset %d, since it holds %d to %d; "+
				"choose another 'scan.startup.mode'", stream, offset, r.start, r.end)
		}
		positions = append(positions, r.startAt(stream, offset))
	}
	return positions, nil
}

// fallbackOffset returns where to start a partition for which neither the startup options nor the consumer group give
// an offset.
func (k *kafkaSource) fallbackOffset(stream Stream, r logRange, start offsetSpec) (int64, error) {
	switch {
	case start.mode == specificOffsets, k.autoOffsetReset == "earliest":
		return r.start, nil
	case k.autoOffsetReset == "latest":
		return r.stable, nil
	}
	return 0, fmt.Errorf("the group %s has no offset for %s (offsets that merger commits do not count); "+
		"set 'scan.startup.mode' = 'earliest-offset', or 'properties.auto.offset.reset'", k.groupID, stream)
}

// locateWithGroup is like locate, for an offsetSpec from the source's options. As in Flink, a partition that
// 'specific-offsets' leaves out takes the consumer group's offset.
func (k *kafkaSource) locateWithGroup(ctx context.Context, c *cluster, p offsetSpec) (map[Stream]int64, error) {
	offsets, err := k.locate(ctx, c, p)
	if err != nil || p.mode != specificOffsets || k.groupID == "" {
		return offsets, err
	}
	omitted := slices.DeleteFunc(c.streams(), func(s Stream) bool {
		_, named := offsets[s]
		return named
	})
	committed, err := k.offsetsOfOthers(ctx, omitted)
	if err != nil {
		return nil, err
	}
	maps.Copy(offsets, committed)
	return offsets, k.refreshRanges(ctx, c, committed)
}

// locate returns the offset that an offsetSpec names in each partition. A partition for which it names none is left
// out.
func (k *kafkaSource) locate(ctx context.Context, c *cluster, p offsetSpec) (map[Stream]int64, error) {
	offsets := map[Stream]int64{}
	var err error
	switch {
	case len(c.topics) == 0:
		// The topic pattern matches nothing yet.
	case p.mode == atTimestamp:
		offsets, err = k.offsetsAt(ctx, c, p.millis)
	case p.mode == groupOffsets:
		offsets, err = k.offsetsOfOthers(ctx, c.streams())
	case p.mode == specificOffsets:
		for partition, offset := range p.offsets {
			stream := Stream{Topic: c.topics[0], Partition: partition}
			if _, exists := c.partitions[stream]; !exists {
				return nil, fmt.Errorf("the specific offsets name %s, which does not exist", stream)
			}
			offsets[stream] = offset
		}
	case p.mode == earliestOffset:
		for stream, r := range c.partitions {
			offsets[stream] = r.start
		}
	default:
		for stream, r := range c.partitions {
			offsets[stream] = r.stable
		}
	}
	if err != nil {
		return nil, err
	}
	return offsets, k.refreshRanges(ctx, c, offsets)
}

// offsetsAt returns the offset of each partition's first record at or after a time.
func (k *kafkaSource) offsetsAt(ctx context.Context, c *cluster, millis int64) (map[Stream]int64, error) {
	var offsets map[Stream]int64
	err := k.retry(ctx, func(ctx context.Context) error {
		var failures map[Stream]error
		offsets, failures = k.listOffsets(ctx, offsetQuery{timestamp: millis}, c.streams())
		for stream, cause := range failures {
			return unavailablePartitionError{stream, cause}
		}
		return nil
	})
	for stream, offset := range offsets {
		if offset < 0 {
			// The partition has no such record yet, so use its end. That must be the end in c, which the brokers gave
			// before this request: a newer end could lie past a matching record that has arrived since.
			offsets[stream] = c.partitions[stream].end
		}
	}
	return offsets, err
}

// refreshRanges asks the brokers again for a partition's start and end, if the partition's entry in offsets lies past
// the end that c has for it. Records may have been appended since c was filled in, so that offset may well be valid.
func (k *kafkaSource) refreshRanges(ctx context.Context, c *cluster, offsets map[Stream]int64) error {
	var outdated []Stream
	for stream, offset := range offsets {
		if offset > c.partitions[stream].end {
			outdated = append(outdated, stream)
		}
	}
	return k.retry(ctx, func(ctx context.Context) error {
		k.listRanges(ctx, c, outdated)
		return c.checkAvailable(outdated)
	})
}

// stopOffsets returns the offset at which Read must stop in each partition.
func (k *kafkaSource) stopOffsets(ctx context.Context, c *cluster, end offsetSpec) (map[Stream]int64, error) {
	if k.rewindEnds != nil {
		return k.rewindEnds, nil
	}
	if end.mode == unbounded {
		stops := map[Stream]int64{}
		for stream := range c.partitions {
			stops[stream] = noStop
		}
		return stops, nil
	}
	stops, err := k.locateWithGroup(ctx, c, end)
	if err != nil {
		return nil, err
	}
	for _, stream := range c.streams() {
		r := c.partitions[stream]
		stop, found := stops[stream]
		if !found && end.mode == groupOffsets && r.start < r.end {
			return nil, fmt.Errorf("the group %s has no offset for %s (offsets that merger commits do not count), "+
				"so the source has no end; choose another 'scan.bounded.mode'", k.groupID, stream)
		}
		if k.runtime.UntilCaughtUp {
			stops[stream] = min(stop, r.stable)
		}
	}
	return stops, nil
}
