package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/sink"
)

// This file is the part of merger check that reports a source's key, and what a table keeps of the source. A source
// with a key is a stream of changes to the rows of a database table. A table may keep a copy of those rows, from which
// it takes the old row of each update and delete.

const (
	// keySampleRecords is how many records of a Kafka partition or a file are read, at most, to find a change.
	keySampleRecords = 100
	// keySampleBytes is the memory budget for fetching them.
	keySampleBytes = 16 << 20
)

// sourceKey is what merger check has found out about the key of a source.
type sourceKey struct {
	// key is nil if the source has no key, or if isUnknown is set.
	key *decode.SourceKey
	// isUnknown is set if the messages may give a key, and no change could be read.
	isUnknown bool
}

// errSampled ends the reading of a source.
var errSampled = errors.New("enough records have been read")

// findKey returns the key that a source declares, or else the key that one of its changes gives.
func (r *Runner) findKey(ctx context.Context, s *config.Source) (sourceKey, error) {
	if !s.MayLearnKey {
		return sourceKey{key: s.DeclaredKey}, nil
	}
	opened, err := s.Source.Open(source.Runtime{MemoryBytes: keySampleBytes, UntilCaughtUp: true, Log: r.Log})
	if err != nil {
		return sourceKey{}, runtime.SourceError(s.Name, err)
	}
	defer opened.Close()
	starts, err := sampleStarts(ctx, opened)
	if err != nil || len(starts) == 0 {
		return sourceKey{isUnknown: true}, runtime.SourceError(s.Name, err)
	}

	found := sourceKey{isUnknown: true}
	reader := s.NewReader(func(c *decode.Change) error {
		if !c.Truncates {
			found = sourceKey{key: c.Key}
		}
		return nil
	}, decode.Hooks{Ignored: func(error) {}, Control: func() {}})
	var mu sync.Mutex
	remaining := keySampleRecords * len(starts)
	err = opened.Read(ctx, starts, func(batch *source.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for i := range batch.Records {
			if !found.isUnknown || remaining == 0 {
				return errSampled
			}
			remaining--
			err := reader.Read(&batch.End.Stream, &batch.Records[i])
			// A bad record is for the job to report. A fatal error, such as a registry that is down, would repeat.
			if errors.As(err, new(decode.Fatal)) {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errSampled) {
		err = nil
	}
	return found, runtime.SourceError(s.Name, err)
}

// sampleStarts returns positions shortly before the end of each Kafka partition, or at the start of each file.
func sampleStarts(ctx context.Context, opened source.Source) ([]source.Position, error) {
	log, isLog := opened.(source.OffsetLog)
	if !isLog {
		return opened.Resolve(ctx, nil, true)
	}
	earliest, _ := source.ParseTarget("earliest")
	starts, err := log.Move(ctx, nil, earliest)
	if err != nil {
		return nil, err
	}
	ends, err := log.Ends(ctx)
	if err != nil {
		return nil, err
	}
	for i, p := range starts {
		starts[i].Offset = max(p.Offset, ends[p.Stream]-keySampleRecords)
	}
	return opened.Resolve(ctx, starts, false)
}

// storedCopy is what merger check has found out about a table's copy of one source.
type storedCopy struct {
	// stored is nil if the table has no such copy.
	stored *current.Description
	// isPartial is set if the copy lacks rows that the table has already counted, or would if it were begun now.
	isPartial bool
}

// readCopies describes the copies that a table has at a snapshot of stored, which is the table under its present name.
// The snapshot may be nil. readCopies fails if the job does not fit the copies, as when a source has another key now.
func readCopies(
	ctx context.Context, job *config.Job, table *catalog.Table,
	stored *paimon.Table, snapshot *paimon.Snapshot, progress checkpoint.Progress,
) (map[*config.Source]storedCopy, error) {
	found := map[*config.Source]storedCopy{}
	if !job.MayKeepCopy(table) {
		return found, nil
	}
	files, err := stored.Load(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	states, err := sink.ReadStates(ctx, stored, snapshot)
	if err != nil {
		return nil, err
	}
	hasNoCopy := func(s *config.Source) bool { return !s.MayKeepCopy(table) }
	sources := slices.DeleteFunc(slices.Clone(job.Sources), hasNoCopy)
	copies := current.NewCopies(table)
	if err := runtime.BindCopies(copies, sources, table, files, progress, states); err != nil {
		return nil, err
	}
	for _, s := range sources {
		stored, err := current.Describe(states, s.Name)
		if err != nil {
			return nil, err
		}
		found[s] = storedCopy{stored: stored, isPartial: copies.IsPartial(s.Name)}
	}
	return found, nil
}

// reading is one source as one table reads it.
type reading struct {
	sourceKey
	storedCopy
	source *config.Source
	table  *catalog.Table
}

// describe returns the lines that say what the source's key is, and what the table keeps of the source.
func (r *reading) describe() []string {
	const noKey = "Key: none, "
	switch {
	case r.key != nil:
		key := fmt.Sprintf("Key: (%s), from %s", strings.Join(r.key.Fields.Names(), ", "), r.key.Origin)
		return append([]string{key}, r.describeKeeping()...)
	case !r.source.MayLearnKey:
		if r.source.IsChangeStream() {
			return []string{noKey + "since it declares no PRIMARY KEY", believesOldRows}
		}
		return []string{noKey + "since its records are not changes. Each record counts, even if it is sent twice"}
	case !r.isUnknown:
		return []string{noKey + "since it declares no PRIMARY KEY, and its messages give none", believesOldRows}
	case r.stored != nil && r.stored.Key != "":
		key := fmt.Sprintf("Key: (%s), from %s, as the table has stored it", r.stored.Key, r.stored.KeyOrigin)
		return append([]string{key, "Kept: a copy of the columns in use"}, r.describePartial()...)
	}
	return []string{"Key: not known yet, since no change could be read. Declare a PRIMARY KEY to see what is kept"}
}

const believesOldRows = "Kept: no copy. The old row in each message is believed, and a repeated change counts again"

// describeKeeping says what the table keeps of a source whose key is known.
func (r *reading) describeKeeping() []string {
	keeping := r.source.Keeping(r.table, r.key)
	switch keeping.Mode {
	case plan.AsEvents:
		return []string{"Kept: no copy, because the table has a row for each version of a source row"}
	case plan.AsMirror:
		return []string{"Kept: no copy, because the table's key is the source's"}
	case plan.AsCopy:
	}
	var copied []string
	for _, column := range keeping.Columns {
		copied = append(copied, r.source.Fields[column].Name)
	}
	lines := []string{fmt.Sprintf("Kept: a copy of (%s), because %s", strings.Join(copied, ", "), keeping.Reason)}
	if columns := r.columnsWithInputs(keeping); columns != nil {
		lines = append(lines, fmt.Sprintf("Kept: the inputs of (%s), to compute them again when a source row goes",
			strings.Join(columns, ", ")))
	}
	return append(lines, r.describePartial()...)
}

// columnsWithInputs names the table's columns for which each source row's value is also kept by the table's key.
func (r *reading) columnsWithInputs(keeping plan.Keeping) (names []string) {
	for i, feed := range r.source.FeedsInto(r.table) {
		for _, output := range feed.Outputs {
			name := r.table.Schema.Fields[output.Column].Name
			isListed := slices.Contains(names, name)
			if keeping.Feeds[i].KeepsInputs && !isListed && r.table.Rules.IsNeededInInputs(output.Column) {
				names = append(names, name)
			}
		}
	}
	return names
}

// describePartial returns a line if the table's copy lacks, or will lack, rows that the table has already counted.
func (r *reading) describePartial() []string {
	if !r.isPartial {
		return nil
	}
	return []string{"The copy is partial, since the table read this source before it kept one. " +
		"For a row that the copy lacks, the old row in the message is believed"}
}
