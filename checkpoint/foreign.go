package checkpoint

import (
	"context"
	"fmt"
	"slices"

	"merger/internal/paimon"
)

// Some tables may be written by other engines too, such as Spark. A foreign snapshot is one that another engine has
// committed. It holds no Progress (merger's record of how far each source has been read), so the progress is found by
// going back to merger's last snapshot.
//
// The other engine may also expire that snapshot. A source must not then start over, which would repeat its records. So
// each source is registered in a file outside the snapshots before it is first read. A source that is registered and
// has no positions is lost, and the user must say from which positions to read on.

// ProgressAt is like ReadProgress, but passes over foreign snapshots in a table that other engines may write.
func ProgressAt(ctx context.Context, table *paimon.Table, snapshot *paimon.Snapshot) (Progress, error) {
	reader := &Committer{table: table, log: fileLog{table: table}}
	return reader.progressAt(ctx, snapshot)
}

func (c *Committer) progressAt(ctx context.Context, snapshot *paimon.Snapshot) (Progress, error) {
	if !c.table.Layout.AllowsOtherEngines && !c.options.SkipsForeignSnapshots {
		return ReadProgress(c.table, snapshot)
	}
	progress, hasPassedWrite, err := c.findProgress(ctx, snapshot)
	progress.HasForeignWrites = progress.HasForeignWrites || hasPassedWrite
	return progress, err
}

// findProgress goes back from a snapshot to merger's last one. It also reports whether it has passed over a snapshot
// that changes rows.
func (c *Committer) findProgress(
	ctx context.Context, snapshot *paimon.Snapshot,
) (progress Progress, hasPassedWrite bool, err error) {
	at := snapshot
	for at != nil && !IsOurs(at) {
		hasPassedWrite = hasPassedWrite || at.CommitKind == paimon.Append || at.CommitKind == paimon.Overwrite
		if c.state != nil && c.state.Snapshot != nil && c.state.Snapshot.DeltaManifestList == at.DeltaManifestList {
			// This writer has searched from here before. Foreign snapshots may have no UUID to compare.
			return c.progress, hasPassedWrite, nil
		}
		previous, err := c.log.Get(ctx, at.ID-1)
		switch {
		case err != nil:
			return Progress{}, false, err
		case previous == nil && !c.table.Layout.AllowsOtherEngines:
			progress, err = ReadProgress(c.table, snapshot) // The error explains that the snapshot is foreign.
			return progress, false, err
		case previous == nil && at.ID > 1:
			lost, err := c.table.RecordedSources(ctx)
			return Progress{Sources: map[string]SourceProgress{}, Lost: lost}, hasPassedWrite, err
		}
		at = previous
	}
	progress, err = ReadProgress(c.table, at)
	return progress, hasPassedWrite, err
}

// CheckKnown fails if the table has read a source, and no longer knows how far. The error names the table by its
// location.
func (p Progress) CheckKnown(location, source string) error {
	if !slices.Contains(p.Lost, source) {
		return nil
	}
	return fmt.Errorf("another engine has expired every snapshot of %s that says how far it has read %s; choose where "+
		"to go on with merger offsets --reset, or give the source a new 'merger.source-name' to read it again",
		location, source)
}

// register records that a table is about to read a source, or to run a once-only SQL statement, for the first time, if
// other engines may write the table. It fails for a source that is lost.
func (c *Committer) register(ctx context.Context, name string) error {
	if _, known := c.progress.Sources[name]; known || !c.table.Layout.AllowsOtherEngines {
		return nil
	}
	if err := c.progress.CheckKnown(c.table.Location(), name); err != nil {
		return err
	}
	return c.table.RecordSource(ctx, name)
}

// KeepProgress repeats the progress in a new snapshot, if the latest snapshot is foreign. Snapshot expiry never removes
// the latest snapshot, and so cannot lose the progress.
func (c *Committer) KeepProgress(ctx context.Context) error {
	return c.Commit(ctx, Checkpoint{Maintains: true}, PrepareFunc(func(_ context.Context, attempt *Attempt) error {
		progress := &attempt.Progress
		hasProgress := len(progress.Sources)+len(progress.Statements)+len(progress.Rounds) > 0 ||
			progress.StateManifest != ""
		attempt.Required = hasProgress && !IsOurs(attempt.Base.Snapshot)
		return nil
	}))
}
