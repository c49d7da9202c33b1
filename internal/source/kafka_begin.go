package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Begin returns where a table that another engine has filled goes on reading a source: at a target, or if that is nil, at the
// offsets or the time that the source's options give. Failing those, it asks the consumer group, and returns its name.
func Begin(ctx context.Context, s Source, to *Target) (positions []Position, group string, err error) {
	if k, is := s.(*kafka); is {
		return k.begin(ctx, to)
	} else if to == nil || (to.mode != earliestOffset && to.mode != latestOffset) {
		return nil, "", errors.New("it reads files; give it the offsets latest if the table holds all that they do now, or else earliest")
	}
	positions, err = s.Resolve(ctx, nil, true)
	if err != nil || to.mode == earliestOffset {
		return positions, "", err
	}
	err = s.Read(ctx, slices.Clone(positions), func(b *Batch) error {
		positions[slices.IndexFunc(positions, func(p Position) bool { return p.Stream == b.End.Stream })] = b.End
		return nil
	})
	return positions, "", err
}

func (k *kafka) begin(ctx context.Context, to *Target) (positions []Position, group string, err error) {
	switch {
	case to != nil:
	case k.start.mode == specificOffsets, k.start.mode == atTimestamp:
		to = &Target{k.start}
	case k.group == "":
		return nil, "", errors.New("it has no 'properties.group.id' whose offsets could be taken; give them with --offsets")
	default:
		to = &Target{place{mode: groupOffsets}}
		group = k.group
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
		switch r := c.partitions[stream]; {
		case slices.ContainsFunc(positions, Position{Stream: stream}.SameStream):
		case r.end == 0:
			positions = append(positions, r.first(stream, 0))
		case group != "":
			return nil, "", fmt.Errorf("the group %s has no offset for %s; stop the other job with a savepoint, or give the offsets with --offsets", group, stream)
		default:
			return nil, "", fmt.Errorf("the offsets leave out %s; give one for each partition", stream)
		}
	}
	return positions, group, nil
}

// checkNotOverwritten refuses a group to which merger has committed. Only the user knows whether the adopted table is
// the one that merger has filled, or that of the consumer before it.
func (k *kafka) checkNotOverwritten(ctx context.Context, streams []Stream) error {
	commits, err := k.fetchCommits(ctx)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		if commits[stream].by == byAnother {
			continue
		}
		now, before := spellOffsets(stream.Topic, streams, commits)
		known := "they are '" + now + "'"
		if before != "" {
			known += ", and before merger they were '" + before + "'"
		}
		return fmt.Errorf("the offsets of the group %s for the topic %s look like merger's own, "+
			"so they may be another table's: %s; give the original's with --offsets", k.group, stream.Topic, known)
	}
	return nil
}
