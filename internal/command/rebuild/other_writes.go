package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/command/output"
)

// A rebuilt table holds only what its job gives it. This file finds what else has written the table, which would be
// lost. A table's progress is the bookkeeping in its snapshot. It has an owner token for each source, which is the id
// of the run (one start of a job) that has last claimed the source.

const discardHint = "to keep another job's rows, give both job files to one merger run --rebuild --until-caught-up; " +
	"to drop all that this job does not give the table, add --rebuild --discard-other-writes"

// otherSources returns the sources that the table has read, and that the job lacks.
func (t *target) otherSources(progress checkpoint.Progress) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(progress.Sources)), t.hasSource)
}

func (t *target) hasSource(name string) bool {
	return slices.ContainsFunc(t.sources, func(s *config.Source) bool { return s.Name == name })
}

// droppedSources returns the other sources that the job's previous run has read, so that the user has just taken them
// out of the job.
func (t *target) droppedSources() []string {
	var owners []string
	for _, s := range t.sources {
		if read, isKnown := t.progress.Sources[s.Name]; isKnown {
			owners = append(owners, read.Of(0).Owner)
		}
	}
	return slices.DeleteFunc(t.otherSources(t.progress), func(name string) bool {
		return !slices.Contains(owners, t.progress.Sources[name].Of(0).Owner)
	})
}

// describeOtherWrites lists what a progress shows of other writers. It leaves out the statements that insert rows.
func (t *target) describeOtherWrites(progress checkpoint.Progress) (writes []string) {
	dropped := t.droppedSources()
	for _, name := range t.otherSources(progress) {
		if !slices.Contains(dropped, name) {
			writes = append(writes, "it has also read the source "+name+", which this job lacks")
		}
	}
	if progress.Edits > 0 {
		writes = append(writes, "SQL or the Go API has changed its rows, in "+output.Count(progress.Edits, "commit"))
	}
	if progress.HasForeignWrites {
		writes = append(writes, "another engine has written it")
	}
	return writes
}

// checkOtherWrites refuses to lose what others have written, unless the user has allowed that. It warns of whatever
// else a rebuild undoes.
func (r *Rebuilder) checkOtherWrites(ctx context.Context, t *target) error {
	undone := t.describeOtherWrites(t.progress)
	hasOtherRows, err := r.HasOtherRows(ctx, t.stored, t.progress.Statements)
	if err != nil {
		return err
	}
	if hasOtherRows {
		undone = append(undone, "it has rows from an INSERT that is no INSERT … VALUES of this job file")
	}
	if len(undone) > 0 && !r.DiscardsOtherWrites {
		return t.refuse(errors.New(strings.Join(undone, "; ")), discardHint)
	}
	for _, name := range t.droppedSources() {
		undone = append(undone, "it has read the source "+name+", which has been taken out of the job")
	}
	if len(t.progress.Resets) > 0 {
		undone = append(undone, "its positions have been reset, so that records were skipped or read twice")
	}
	for _, what := range undone {
		r.Options.Log.Warn("the rebuild undoes this: "+what, zap.String("table", t.table.Name))
	}
	return nil
}

// checkUndisturbed fails if something but the job has written the table since it was chosen.
func (r *Rebuilder) checkUndisturbed(t *target, now checkpoint.Progress) error {
	writes := t.describeOtherWrites(now)
	switch {
	case now.Epoch() != t.progress.Epoch():
		return fmt.Errorf("%s %w; start again", t.table.Name, checkpoint.ErrReplaced)
	case !slices.Equal(now.Statements, t.progress.Statements):
		return fmt.Errorf("a statement has written %s during its rebuild; start again", t.table.Name)
	case len(writes) > 0 && !r.DiscardsOtherWrites:
		return t.refuse(errors.New(strings.Join(writes, "; ")), discardHint)
	}
	return nil
}
