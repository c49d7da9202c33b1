package checkpoint

import (
	"context"
	"fmt"
	"slices"

	"merger/internal/paimon"
	"merger/sink"
)

// A table without a key, or a 'merger.key', has no hidden state, so other engines may write it too. Their snapshots have no progress, which is
// therefore found by going back. They may also expire the last snapshot that has it. So each source is noted outside the
// snapshots before it is first read, and one that is noted and has no positions is lost: it cannot just start over.

// local is what a writer keeps beside its table.
type local interface {
	Follow(context.Context, *paimon.State) error
	StopCompactions()
	Apply(context.Context, *sink.ChangeSet, *paimon.Snapshot) error
	Discard(context.Context, *sink.ChangeSet)
	Abandon(*sink.ChangeSet)
}

// stateless is that of a table without a key.
type stateless struct{}

func (stateless) Follow(context.Context, *paimon.State) error { return nil }

func (stateless) StopCompactions() {}

func (stateless) Apply(context.Context, *sink.ChangeSet, *paimon.Snapshot) error { return nil }

func (stateless) Discard(context.Context, *sink.ChangeSet) {}

func (stateless) Abandon(*sink.ChangeSet) {}

// ProgressAt is ReadProgress, but in a table without a key it passes over the snapshots of other engines.
func ProgressAt(ctx context.Context, table *paimon.Table, s *paimon.Snapshot) (Progress, error) {
	return (&Committer{table: table}).progressAt(ctx, s)
}

func (c *Committer) searchProgress(ctx context.Context, s *paimon.Snapshot) (Progress, error) {
	for s != nil && !IsOurs(s) {
		if seen := c.state; seen != nil && seen.Snapshot != nil && seen.Snapshot.DeltaManifestList == s.DeltaManifestList {
			return c.progress, nil
		}
		before, err := c.table.Snapshot(ctx, s.ID-1)
		if err != nil {
			return Progress{}, err
		} else if before == nil && s.ID > 1 {
			lost, err := c.table.NotedSources(ctx)
			return Progress{Sources: map[string]SourceProgress{}, Lost: lost}, err
		}
		s = before
	}
	return ReadProgress(c.table, s)
}

// CheckKnown fails if the table at a location has read a source, and no longer knows how far.
func (p Progress) CheckKnown(location, source string) error {
	if !slices.Contains(p.Lost, source) {
		return nil
	}
	return fmt.Errorf("another engine has expired every snapshot of %s that says how far it has read %s; choose where to go on with merger "+
		"offsets --reset, or give the source a new 'merger.source-name' to read it again", location, source)
}

// note checks and records that a table without a key is about to read a source.
func (c *Committer) note(ctx context.Context, source string) error {
	if _, known := c.progress.Sources[source]; known || !c.table.IsShared() {
		return nil
	} else if err := c.progress.CheckKnown(c.table.Location(), source); err != nil {
		return err
	}
	return c.table.NoteSource(ctx, source)
}

// KeepProgress repeats the progress in a new snapshot, if another engine has committed since it was last written.
func (c *Committer) KeepProgress(ctx context.Context) error {
	if !c.table.IsShared() {
		return nil
	}
	return c.commit(ctx, paimon.Append, func(*sink.ChangeSet) (*Progress, error) {
		if p := &c.progress; len(p.Sources)+len(p.Statements)+len(p.Rounds) > 0 && !IsOurs(c.state.Snapshot) {
			return p, nil
		}
		return nil, nil
	})
}

// Round numbers the commits of a program, so that one that is repeated is taken once.
type Round struct {
	Writer string
	Number int64
}

// Has reports whether a checkpoint's statement or round has been committed before.
func (p Progress) Has(cp Checkpoint) bool {
	last, known := p.Rounds[cp.Round.Writer]
	return slices.Contains(p.Statements, cp.Statement) || (known && cp.Round.Number <= last)
}

// CommitFiles is Commit for a table without a key, whose files the caller has written. For each attempt, resolve returns what
// they do to the table as it is then, or nil.
func (c *Committer) CommitFiles(ctx context.Context, cp Checkpoint, resolve func(*paimon.State) (*paimon.Commit, error)) error {
	follow := c.Follow
	if len(c.owned) > 0 {
		follow = c.Refresh
	}
	if err := follow(ctx); err != nil {
		return err
	}
	var commit paimon.Commit
	err := c.commitAs(ctx, &commit, func(*sink.ChangeSet) (*Progress, error) {
		next, err := c.admit(ctx, cp)
		if next == nil {
			return nil, err
		}
		resolved, err := resolve(c.state)
		commit = (paimon.Commit{Kind: paimon.Append})
		if err != nil {
			return nil, err
		} else if resolved != nil {
			commit = *resolved
		}
		if commit.Kind == paimon.Compact || cp.Maintains {
			next.Edits = c.progress.Edits
		}
		if cp.Round.Writer != "" {
			commit.User = cp.Round.Writer
			commit.Identifier = &cp.Round.Number
		}
		return c.complete(ctx, cp, next, resolved != nil, nil)
	})
	if err != nil || cp.Letters == nil {
		return err
	}
	return c.DeliverPending(ctx)
}
