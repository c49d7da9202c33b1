package source

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"merger/internal/source/login"
)

// merger commits its positions to the consumer group, for lag dashboards. Another table must not start there, or it
// would lack all that the first has read. So each commit has a mark in its metadata, which also keeps the offset that
// another consumer had committed before:
//
//	merger
//	merger, replacing 42
const (
	ownMark       = "merger"
	replacingMark = ownMark + ", replacing "
)

const (
	noOffset        = -1
	announceTimeout = 3 * time.Second
)

// committer says who has committed an offset.
type committer uint8

const (
	byAnother committer = iota
	byMerger
	// perhapsByMerger is a commit like those of the releases that wrote no mark: it has a leader epoch and no metadata,
	// in a group that no consumer has joined. Flink and Kafka's tools commit no epoch.
	perhapsByMerger
)

// groupEntry is what a position looks like in the consumer group.
type groupEntry struct {
	stream      Stream
	offset      int64
	leaderEpoch int32
}

// groupCommit is a partition's offset in the consumer group, with what is known of its origin.
type groupCommit struct {
	offset int64
	by     committer
	// foreign is the last offset that a consumer other than merger is known to have committed, or noOffset.
	foreign int64
}

func (c groupCommit) nextMark() string {
	if c.foreign == noOffset {
		return ownMark
	}
	return replacingMark + strconv.FormatInt(c.foreign, 10)
}

// fetchCommits returns the group's entries. It waits for the coordinator, which a fresh broker elects on demand.
func (k *kafka) fetchCommits(ctx context.Context) (commits map[Stream]groupCommit, err error) {
	err = k.retry(ctx, func(ctx context.Context) (err error) {
		commits, err = k.fetchCommitsOnce(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of the group %s: %w", k.group, login.Explain(err))
	}
	return commits, nil
}

func (k *kafka) fetchCommitsOnce(ctx context.Context) (map[Stream]groupCommit, error) {
	fetched, err := k.admin.FetchOffsets(ctx, k.group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	if err = errors.Join(err, fetched.Error()); err != nil {
		return nil, err
	}
	commits := map[Stream]groupCommit{}
	var doubtful []Stream
	for _, o := range fetched.Sorted() {
		if o.At < 0 {
			continue
		}
		stream := Stream{Topic: o.Topic, Partition: o.Partition}
		commits[stream] = readCommit(o.Offset)
		if o.Metadata != "" || o.LeaderEpoch == noEpoch {
			continue
		}
		// An unmarked commit that equals a table's position is that table's, in any group.
		if _, own := k.resumed.Load(groupEntry{stream, o.At, o.LeaderEpoch}); own {
			commits[stream] = groupCommit{offset: o.At, by: byMerger, foreign: noOffset}
		} else {
			doubtful = append(doubtful, stream)
		}
	}
	if doubtful == nil {
		return commits, nil
	}
	if joined, err := k.groupWasJoined(ctx); err != nil || joined {
		return commits, err
	}
	for _, stream := range doubtful {
		commits[stream] = groupCommit{offset: commits[stream].offset, by: perhapsByMerger, foreign: noOffset}
	}
	return commits, nil
}

func readCommit(o kadm.Offset) groupCommit {
	if o.Metadata == ownMark {
		return groupCommit{offset: o.At, by: byMerger, foreign: noOffset}
	}
	if digits, marked := strings.CutPrefix(o.Metadata, replacingMark); marked {
		if foreign, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return groupCommit{offset: o.At, by: byMerger, foreign: foreign}
		}
	}
	return groupCommit{offset: o.At, by: byAnother, foreign: o.At}
}

// groupWasJoined reports whether the group has ever had members. It is asked only about a group that has offsets.
func (k *kafka) groupWasJoined(ctx context.Context) (bool, error) {
	described, err := k.admin.DescribeGroups(ctx, k.group)
	group := described[k.group]
	err = errors.Join(err, group.Err)
	// This request does not find a group whose members speak the newer consumer protocol.
	if errors.Is(err, kerr.GroupIDNotFound) || group.State == "Dead" {
		return true, nil
	}
	return group.ProtocolType != "", err
}

// offsetsOfOthers returns where consumers other than merger have left some partitions.
func (k *kafka) offsetsOfOthers(ctx context.Context, streams []Stream) (map[Stream]int64, error) {
	offsets := map[Stream]int64{}
	if len(streams) == 0 {
		return offsets, nil
	}
	commits, err := k.fetchCommits(ctx)
	if err != nil {
		return nil, err
	}
	for _, stream := range streams {
		commit, found := commits[stream]
		if commit.by == perhapsByMerger {
			shown, _ := spellOffsets(stream.Topic, streams, commits)
			return nil, fmt.Errorf("the group %s has an offset for %s that an earlier merger may have committed for "+
				"another table, and this one would then lack records; to read the whole topic, "+
				"set 'scan.startup.mode' = 'earliest-offset'; if the offsets are meant, "+
				"give them as 'specific-offsets': '%s'", k.group, stream, shown)
		}
		if found && commit.foreign != noOffset {
			offsets[stream] = commit.foreign
		}
	}
	return offsets, nil
}

// spellOffsets writes a group's offsets in a topic, and the foreign ones among or before them, as specific offsets.
func spellOffsets(topic string, streams []Stream, commits map[Stream]groupCommit) (current, foreign string) {
	const entry = "partition:%d,offset:%d"
	var currents, foreigns []string
	for _, stream := range streams {
		commit, found := commits[stream]
		if !found || stream.Topic != topic {
			continue
		}
		currents = append(currents, fmt.Sprintf(entry, stream.Partition, commit.offset))
		if commit.foreign != noOffset {
			foreigns = append(foreigns, fmt.Sprintf(entry, stream.Partition, commit.foreign))
		}
	}
	return strings.Join(currents, ";"), strings.Join(foreigns, ";")
}

// Announce commits offsets to the consumer group. They are for lag dashboards: no table ever starts from them.
func (k *kafka) Announce(ctx context.Context, committed []Position) {
	if k.group == "" || !k.announce || k.until != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	if err := k.commitMarked(ctx, committed); err != nil {
		k.announceFailed.Do(func() {
			k.runtime.Log.Warn("cannot show offsets in the consumer group; the table is not affected",
				zap.String("group", k.group), zap.Error(login.Explain(err)))
		})
	}
}

// commitMarked makes one attempt, since the next checkpoint brings another.
func (k *kafka) commitMarked(ctx context.Context, positions []Position) error {
	commits, err := k.fetchCommitsOnce(ctx)
	if err != nil {
		return err
	}
	var offsets kadm.Offsets
	for _, p := range positions {
		if !k.Reads(p.Stream) {
			continue
		}
		mark := ownMark
		if commit, found := commits[p.Stream]; found {
			mark = commit.nextMark()
		}
		offsets.Add(kadm.Offset{
			Topic: p.Topic, Partition: p.Partition, At: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: mark,
		})
	}
	return k.admin.CommitAllOffsets(ctx, k.group, offsets)
}
