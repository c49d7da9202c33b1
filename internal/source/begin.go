package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Begin returns the first positions of an adopted table, which is a lake table that another engine such as Flink has
// filled so far. A position says how far the table has read one Kafka partition or file of the source s. merger must
// continue exactly where that engine stopped.
//
// The positions come from to, which the user gives with --offsets. If to is nil, they come from the specific offsets or
// the timestamp in the source's startup options, or else from the source's consumer group. In the last case, Begin also
// returns the name of the consumer group.
func Begin(ctx context.Context, s Source, to *Target) (positions []Position, group string, err error) {
	if k, isKafka := s.(*kafkaSource); isKafka {
		return k.begin(ctx, to)
	}
	positions, err = beginFiles(ctx, s, to)
	return positions, "", err
}

// beginFiles is Begin for a file source, whose positions can be only at the start or at the end of every file.
func beginFiles(ctx context.Context, s Source, to *Target) ([]Position, error) {
	if to == nil || (to.mode != earliestOffset && to.mode != latestOffset) {
		return nil, errors.New("it reads files; " +
			"in --offsets, choose latest if the table already has all that the files hold now, or else earliest")
	}
	positions, err := s.Resolve(ctx, nil, true)
	if err != nil || to.mode == earliestOffset {
		return positions, err
	}
	// A position in a file holds the hash of all the text before it, so each file must be read to compute the position
	// at its end.
	err = s.Read(ctx, slices.Clone(positions), func(b *Batch) error {
		positions[slices.IndexFunc(positions, b.End.SameStream)] = b.End
		return nil
	})
	return positions, err
}

func (k *kafkaSource) begin(ctx context.Context, to *Target) (positions []Position, group string, err error) {
	switch {
	case to != nil:
		// --offsets overrides the source's startup options.
	case k.start.mode == specificOffsets, k.start.mode == atTimestamp:
		to = &Target{k.start}
	case k.groupID == "":
		return nil, "", errors.New("it has no 'properties.group.id' whose offsets could be taken; " +
			"give them with --offsets")
	default:
		to = &Target{offsetSpec{mode: groupOffsets}}
		group = k.groupID
	}
	c, err := k.describe(ctx)
	if err != nil {
		return nil, "", err
	}
	if group != "" {
		if err := k.checkNotOverwritten(ctx, c.streams()); err != nil {
			return nil, "", err
		}
	}
	positions, err = k.Move(ctx, nil, *to)
	if err != nil {
		return nil, "", err
	}
	for _, stream := range c.streams() {
		if slices.ContainsFunc(positions, Position{Stream: stream}.SameStream) {
			continue
		}
		switch r := c.partitions[stream]; {
		case r.end == 0:
			// The partition has never had a record, so it needs no offset.
			positions = append(positions, r.startAt(stream, 0))
		case group != "":
			return nil, "", fmt.Errorf("the group %s has no offset for %s; "+
				"stop the other job with a savepoint, or give the offsets with --offsets", group, stream)
		default:
			return nil, "", fmt.Errorf("the offsets leave out %s; give one for each partition", stream)
		}
	}
	return positions, group, nil
}

// checkNotOverwritten returns an error if merger has, or may have, committed offsets to the consumer group, as its jobs
// do for lag dashboards. The group's offsets may then show the progress of a table that merger already fills, and not
// that of the table being adopted. Only the user can know which.
func (k *kafkaSource) checkNotOverwritten(ctx context.Context, streams []Stream) error {
	commits, err := k.fetchCommits(ctx)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		if commits[stream].by == byAnother {
			continue
		}
		now, before := formatGroupOffsets(stream.Topic, streams, commits)
		known := "they are '" + now + "'"
		if before != "" {
			known += ", and before merger they were '" + before + "'"
		}
		return fmt.Errorf("the offsets of the group %s for the topic %s look like merger's own, "+
			"so they may be another table's: %s; give the offsets of the job that filled the original table "+
			"with --offsets", k.groupID, stream.Topic, known)
	}
	return nil
}
