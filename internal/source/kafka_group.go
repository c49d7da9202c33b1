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

// Each target table stores its own positions: the offsets up to which it has read each stream (Kafka partition). merger
// also commits those positions to the consumer group, but only for the sake of lag dashboards. A new table that starts
// at 'group-offsets' must not take those offsets, or it would miss every record that an older table with the same group
// has read. So merger marks its commits in their metadata string. If another consumer had committed an offset before,
// the mark preserves that offset, and a new table starts there. The two forms of the mark are:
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

// committer says who committed an offset to the consumer group.
type committer uint8

const (
	// byAnother is a commit by any consumer other than merger.
	byAnother committer = iota
	// byMerger is a commit that has merger's mark, or that has no metadata and equals the stored position of one of the
	// job's tables.
	byMerger
	// perhapsByMerger is a commit that looks like those of early merger releases, which wrote no mark. It has a leader
	// epoch and no metadata, and no consumer has ever joined the group. Flink and Kafka's tools commit no leader epoch.
	perhapsByMerger
)

// groupEntry holds the parts of a Position that are committed to the consumer group.
type groupEntry struct {
	stream      Stream
	offset      int64
	leaderEpoch int32
}

// groupCommit is a partition's offset in the consumer group, together with who committed it.
type groupCommit struct {
	offset int64
	by     committer
	// foreign is the last offset that a consumer other than merger is known to have committed, or noOffset.
	foreign int64
}

// nextMark returns the metadata for the commit with which merger will overwrite c.
func (c groupCommit) nextMark() string {
	if c.foreign == noOffset {
		return ownMark
	}
	return replacingMark + strconv.FormatInt(c.foreign, 10)
}

// fetchCommits returns the consumer group's offsets. It retries, because a new cluster elects a group coordinator only
// when it is first asked for one.
func (k *kafkaSource) fetchCommits(ctx context.Context) (commits map[Stream]groupCommit, err error) {
	err = k.retry(ctx, func(ctx context.Context) (err error) {
		commits, err = k.fetchCommitsOnce(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of the group %s: %w", k.groupID, login.Explain(err))
	}
	return commits, nil
}

// fetchCommitsOnce is one attempt of fetchCommits.
func (k *kafkaSource) fetchCommitsOnce(ctx context.Context) (map[Stream]groupCommit, error) {
	fetched, err := k.admin.FetchOffsets(ctx, k.groupID)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	if err := errors.Join(err, fetched.Error()); err != nil {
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
		// An unmarked commit that equals a table's stored position comes from an early merger release, even if the
		// group has had members.
		if _, own := k.storedPositions.Load(groupEntry{stream, o.At, o.LeaderEpoch}); own {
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

// readCommit interprets the mark, if any, in a committed offset's metadata.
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

// groupWasJoined reports whether the consumer group has ever had members. The group must be known to have offsets.
func (k *kafkaSource) groupWasJoined(ctx context.Context) (bool, error) {
	described, err := k.admin.DescribeGroups(ctx, k.groupID)
	group := described[k.groupID]
	err = errors.Join(err, group.Err)
	// DescribeGroups does not find a group whose members use the newer consumer protocol (KIP-848).
	if errors.Is(err, kerr.GroupIDNotFound) || group.State == "Dead" {
		return true, nil
	}
	return group.ProtocolType != "", err
}

// offsetsOfOthers returns the last offsets that consumers other than merger committed for the given partitions. A
// partition that has no such offset is left out. It returns an error if it cannot tell who committed an offset.
func (k *kafkaSource) offsetsOfOthers(ctx context.Context, streams []Stream) (map[Stream]int64, error) {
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
			shown, _ := formatGroupOffsets(stream.Topic, streams, commits)
			return nil, fmt.Errorf("the group %s has an offset for %s that an earlier merger may have committed for "+
				"another table, and a table that starts there would miss the earlier records; "+
				"to read the whole topic, set 'scan.startup.mode' = 'earliest-offset'; to start at these offsets, "+
				"give them as 'specific-offsets': '%s'", k.groupID, stream, shown)
		}
		if found && commit.foreign != noOffset {
			offsets[stream] = commit.foreign
		}
	}
	return offsets, nil
}

// formatGroupOffsets formats the consumer group's offsets for one topic in the syntax of 'specific-offsets'. current
// holds the offsets that the group has now. foreign holds the last offsets of consumers other than merger.
func formatGroupOffsets(topic string, streams []Stream, commits map[Stream]groupCommit) (current, foreign string) {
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

// Announce implements Source. It commits positions to the consumer group, for lag dashboards. No table ever starts from
// these offsets, so a failure is only logged.
func (k *kafkaSource) Announce(ctx context.Context, committed []Position) {
	if k.groupID == "" || !k.commitsOffsets || k.rewindEnds != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	if err := k.commitMarked(ctx, committed); err != nil {
		k.announceFailed.Do(func() {
			k.runtime.Log.Warn("cannot show offsets in the consumer group; the table is not affected",
				zap.String("group", k.groupID), zap.Error(login.Explain(err)))
		})
	}
}

// commitMarked commits positions with merger's mark. It does not retry, because it is called again after the table's
// next commit.
func (k *kafkaSource) commitMarked(ctx context.Context, positions []Position) error {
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
	return k.admin.CommitAllOffsets(ctx, k.groupID, offsets)
}
