package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
)

// This file computes new positions for the command merger offsets --reset, with which the user skips records or reads
// them again. A position is the offset up to which a target table has read a partition (a Stream). A position is
// invalid if the log no longer holds that offset, or if the topic has been deleted and created again.

// nearestAvailable is the mode of a Target that moves only the invalid positions, each to the nearest valid offset.
const nearestAvailable = "available"

// Target says where to move a source's positions, as the user gave it on the command line.
type Target struct{ offsetSpec }

// TargetHint lists the forms that ParseTarget accepts, for help texts and error messages.
const TargetHint = "available, earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'"

// ParseTarget parses one of the forms in TargetHint. It reports false if the text has none of them.
func ParseTarget(text string) (Target, bool) {
	switch text {
	case nearestAvailable:
		return Target{offsetSpec{mode: nearestAvailable}}, true
	case "earliest":
		return Target{offsetSpec{mode: earliestOffset}}, true
	case "latest":
		return Target{offsetSpec{mode: latestOffset}}, true
	}
	if digits, timed := strings.CutPrefix(text, "timestamp:"); timed {
		millis, err := strconv.ParseInt(digits, 10, 64)
		return Target{offsetSpec{mode: atTimestamp, millis: millis}}, err == nil && millis >= 0
	}
	r := option.NewReader(map[string]string{specificOffsets: text})
	offsets := parseOffsets(r)
	return Target{offsetSpec{mode: specificOffsets, offsets: offsets}}, r.Err() == nil && len(offsets) > 0
}

// OffsetLog is a Source whose positions can be moved to any offset. Kafka sources implement it, and file sources do
// not.
type OffsetLog interface {
	// Ends returns, for each partition, the offset after its last readable record.
	Ends(ctx context.Context) (map[Stream]int64, error)
	// Move returns the stored positions, moved to a target. A partition for which the target gives no offset keeps its
	// position. Move stores nothing.
	Move(ctx context.Context, stored []Position, to Target) ([]Position, error)
}

func (k *kafkaSource) Ends(ctx context.Context) (map[Stream]int64, error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	return k.locate(ctx, c, offsetSpec{mode: latestOffset})
}

func (k *kafkaSource) Move(ctx context.Context, stored []Position, to Target) ([]Position, error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	if to.mode == specificOffsets && len(c.topics) != 1 {
		return nil, fmt.Errorf("specific offsets need a source of one topic, and this one has %d", len(c.topics))
	}
	offsets := c.nearestOffsets(stored)
	if to.mode != nearestAvailable {
		offsets, err = k.locate(ctx, c, to.offsetSpec)
		if err != nil {
			return nil, err
		}
	}
	// Keep the positions that do not move, except those of partitions that a recreated topic no longer has.
	moved := slices.DeleteFunc(slices.Clone(stored), func(p Position) bool {
		_, moves := offsets[p.Stream]
		_, exists := c.partitions[p.Stream]
		return moves || (!exists && slices.Contains(c.topics, p.Topic))
	})
	for _, stream := range slices.SortedFunc(maps.Keys(offsets), Stream.Compare) {
		r := c.partitions[stream]
		offset := offsets[stream]
		if offset < r.start || offset > r.end {
			return nil, fmt.Errorf("%s cannot move to offset %d, since it holds %d to %d",
				stream, offset, r.start, r.end)
		}
		p := r.startAt(stream, offset)
		// Unless the topic was recreated, the position keeps its topic id. It also keeps Start, the offset at which the
		// table began to read, unless it moves to before that offset.
		at := slices.IndexFunc(stored, p.SameStream)
		if at >= 0 {
			p.keepMemory(stored[at], r.isRecreated(stored[at]))
		}
		if at >= 0 && !r.isRecreated(stored[at]) {
			p.Start = min(offset, stored[at].Start)
			p.TopicID = stored[at].TopicID
			p.LearnedTopicID = r.withTopicID(stored[at]).LearnedTopicID
		}
		moved = append(moved, p)
	}
	return moved, nil
}

// keepMemory gives a moved position what is still true of the records before it. The failovers always stay, since later
// changes would otherwise rank below the stored rows.
func (p *Position) keepMemory(old Position, isRecreated bool) {
	switch {
	case isRecreated:
		p.Log = old.LogMemory().Renumbered()
		p.Columns = old.Columns
		p.Truncates = old.Truncates
	case p.Offset < old.Offset:
		p.Log = old.Log.Rewound()
	default:
		p.Log = old.LogMemory()
		p.Columns = old.Columns
		p.Truncates = old.Truncates
	}
}

// nearestOffsets returns the valid offset that is nearest to each stored position. For a recreated topic, that is the
// start of the partition.
func (c *cluster) nearestOffsets(stored []Position) map[Stream]int64 {
	offsets := map[Stream]int64{}
	for _, p := range stored {
		r, exists := c.partitions[p.Stream]
		if !exists {
			continue
		}
		if r.isRecreated(p) {
			offsets[p.Stream] = r.start
		} else {
			offsets[p.Stream] = min(max(p.Offset, r.start), r.end)
		}
	}
	return offsets
}
