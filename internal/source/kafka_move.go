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

// available moves only the positions that the log no longer backs.
const available = "available"

// Target is where to move a source's positions.
type Target struct{ place }

// TargetHint says what ParseTarget takes.
const TargetHint = "available, earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'"

// ParseTarget reads a target, or reports false.
func ParseTarget(text string) (Target, bool) {
	if mode, named := map[string]string{available: available, "earliest": earliestOffset, "latest": latestOffset}[text]; named {
		return Target{place{mode: mode}}, true
	}
	if digits, timed := strings.CutPrefix(text, "timestamp:"); timed {
		millis, err := strconv.ParseInt(digits, 10, 64)
		return Target{place{mode: atTimestamp, millis: millis}}, err == nil && millis >= 0
	}
	r := option.NewReader(map[string]string{specificOffsets: text})
	offsets := parseOffsets(r)
	return Target{place{mode: specificOffsets, offsets: offsets}}, r.Err() == nil && len(offsets) > 0
}

// Log is a source whose positions are offsets that can be moved.
type Log interface {
	// Ends returns the offset after the last readable record of each stream.
	Ends(ctx context.Context) (map[Stream]int64, error)
	// Move returns the positions at a target. A stream for which it names none stays where it is.
	Move(ctx context.Context, stored []Position, to Target) ([]Position, error)
}

func (k *kafka) Ends(ctx context.Context) (map[Stream]int64, error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	return k.locate(ctx, c, place{mode: latestOffset})
}

func (k *kafka) Move(ctx context.Context, stored []Position, to Target) ([]Position, error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	if to.mode == specificOffsets && len(c.topics) != 1 {
		return nil, fmt.Errorf("specific offsets need a source of one topic, and this one has %d", len(c.topics))
	}
	offsets := c.nearest(stored)
	if to.mode != available {
		offsets, err = k.locate(ctx, c, to.place)
		if err != nil {
			return nil, err
		}
	}
	// A topic that was created again may have fewer partitions.
	moved := slices.DeleteFunc(slices.Clone(stored), func(p Position) bool {
		_, moves := offsets[p.Stream]
		_, exists := c.partitions[p.Stream]
		return moves || (!exists && slices.Contains(c.topics, p.Topic))
	})
	for _, stream := range slices.SortedFunc(maps.Keys(offsets), Stream.Compare) {
		r := c.partitions[stream]
		offset := offsets[stream]
		if offset < r.start || offset > r.end {
			return nil, fmt.Errorf("%s cannot move to offset %d, since it holds %d to %d", stream, offset, r.start, r.end)
		}
		p := r.first(stream, offset)
		if at := slices.IndexFunc(stored, p.SameStream); at >= 0 && !r.replaces(stored[at]) {
			p.Start = min(offset, stored[at].Start)
			p.TopicID = stored[at].TopicID
			p.LearnedTopicID = r.identify(stored[at]).LearnedTopicID
		}
		moved = append(moved, p)
	}
	return moved, nil
}

// nearest returns where each stored position can go on. That is the start of a topic that was created again.
func (c *cluster) nearest(stored []Position) map[Stream]int64 {
	offsets := map[Stream]int64{}
	for _, p := range stored {
		if r, exists := c.partitions[p.Stream]; exists && r.replaces(p) {
			offsets[p.Stream] = r.start
		} else if exists {
			offsets[p.Stream] = min(max(p.Offset, r.start), r.end)
		}
	}
	return offsets
}
