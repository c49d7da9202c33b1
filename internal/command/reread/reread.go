// Package reread holds what verify, replay and explain share. Each of them reads again the records that a table has
// already read, and must know which of those records the table lacks, and why the table may differ from what merging
// the records gives. A stream is one Kafka partition or one file, and a position is an offset in a stream.
//
// Its values do not change once they are made, so goroutines may share them.
package reread

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/state"
	"merger/sink"
)

// SourcesOf returns the sources of a job that feed a table.
func SourcesOf(job *config.Job, table *catalog.Table) (sources []*config.Source) {
	for _, s := range job.Sources {
		if s.Fills(table) {
			sources = append(sources, s)
		}
	}
	return sources
}

// Open opens a source for reading what it holds now. The memory for fetching is divided by openAtOnce, the number of
// sources that the caller has open at the same time.
func Open(options runtime.Options, s *config.Source, openAtOnce int) (source.Source, error) {
	return options.Open(s, source.Runtime{
		MemoryBytes:   options.Budget().Fetches() / int64(openAtOnce),
		UntilCaughtUp: true,
		Log:           options.Log.With(zap.String("source", s.Name)),
	})
}

// Available returns the positions, with each invalid one moved to the nearest offset that Kafka has. After retention
// has removed records, that is the earliest offset that is left.
func Available(ctx context.Context, log source.OffsetLog, positions []source.Position) ([]source.Position, error) {
	target, _ := source.ParseTarget("available")
	return log.Move(ctx, positions, target)
}

// RecordID identifies the record at an offset, given any position in the record's stream.
func RecordID(s *config.Source, in source.Position, offset int64) deadletter.ID {
	return deadletter.ID{Source: s.Name, Stream: in.Stream, TopicID: in.TopicID, Offset: offset}
}

// MovedFiles holds, by source, the positions in the files that have been renamed since the table read them.
type MovedFiles map[string][]source.Position

// FindMovedFiles picks the renamed files from each source's positions. The positions must be resolved: the source must
// have matched them to the files as they are named now.
func FindMovedFiles(resolved map[string][]source.Position) MovedFiles {
	moved := MovedFiles{}
	for name, positions := range resolved {
		for _, position := range positions {
			if position.Formerly != "" {
				moved[name] = append(moved[name], position)
			}
		}
	}
	return moved
}

// Current returns a record's id under the present name of the record's file.
func (moved MovedFiles) Current(id deadletter.ID) deadletter.ID {
	for _, position := range moved[id.Source] {
		if position.Continues(id.Stream) {
			id.Stream = position.Stream
			break
		}
	}
	return id
}

// PartialCopies returns a cause of difference for each source that a table has read before it kept a copy of the
// source's current rows. The snapshot may be nil.
func PartialCopies(
	ctx context.Context, job *config.Job, table *catalog.Table, snapshot *paimon.Snapshot,
) (causes []string, err error) {
	states, err := sink.ReadStates(ctx, table.Table, snapshot)
	if err != nil {
		return nil, err
	}
	progress, err := checkpoint.ProgressAt(ctx, table.Table, snapshot)
	if err != nil {
		return nil, err
	}
	names, err := PartialSources(SourcesOf(job, table), table, progress, states)
	for _, name := range names {
		causes = append(causes, "it has read "+name+" without a copy of that source's rows, so it may have "+
			"counted a repeated change twice, or have missed a row that moved; merger run --rebuild corrects that")
	}
	return causes, err
}

// PartialSources names those of some sources that a table has read before it kept a copy of their current rows.
func PartialSources(
	sources []*config.Source, table *catalog.Table, progress checkpoint.Progress, states *state.Draft,
) (names []string, err error) {
	for _, s := range sources {
		described, err := current.Describe(states, s.Name)
		if err != nil {
			return nil, err
		}
		lacksCopy := described == nil && progress.HasRead(s.Name) && s.DeclaredKey != nil && s.MayKeepCopy(table)
		if lacksCopy || (described != nil && described.IsPartial) {
			names = append(names, s.Name)
		}
	}
	return names, nil
}

// CausesOfDifference lists, for the user, why a table may differ from a fresh merge of its sources.
func CausesOfDifference(job *config.Job, table *catalog.Table, progress checkpoint.Progress) (causes []string) {
	counted := []struct {
		times  int64
		format string
	}{
		{progress.Edits, "SQL has changed its rows, in %d statements"},
		{int64(len(progress.Resets)), "its positions have been reset %d times"},
		{progress.Expiries,
			"rows or partitions have expired %d times, and a key with later events then started from an empty row"},
		{progress.Replays, "%d replays have applied records out of their order"},
	}
	for _, cause := range counted {
		if cause.times > 0 {
			causes = append(causes, fmt.Sprintf(cause.format, cause.times))
		}
	}
	for _, query := range job.QueriesInto(table) {
		for _, note := range query.TimingNotes() {
			causes = append(causes, "timing can affect "+note)
		}
	}
	if !job.MergesByArrival(table) {
		return causes
	}
	for _, columns := range table.Rules.OrderNotes() {
		causes = append(causes, "the order of arrival across partitions or files can affect "+columns)
	}
	return causes
}
