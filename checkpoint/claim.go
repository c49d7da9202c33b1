package checkpoint

import (
	"context"
	"maps"
	"slices"

	"merger/internal/paimon"
	"merger/internal/source"
)

// A run is one start of a job, and its owner token is its id. A table's snapshot stores, for each source and bucket,
// the token of the one run that may read the source into that bucket, and a position for each of the source's streams
// (Kafka partitions or files). That is the table's progress. A run claims a source by committing its own token, which
// fences the former owner: that run can commit no more, and must stop.

// Claim asks to take over some sources, for the buckets that the writer is to write (Run.Buckets).
type Claim struct {
	// Resolve returns, by source name, the positions from which the run will read, given the table's progress. It adds
	// the streams that are new, and fails if a source cannot be read from its stored positions.
	Resolve func(Progress) (map[string][]source.Position, error)
	// Keys describe how the run routes records to buckets. They may be nil.
	Keys BucketKeys
	// Queries identifies the run's queries, by source name. It may be nil.
	Queries map[string]Query
	// Lazy postpones the commit of the owner token until the run first commits new positions, so that an idle table
	// gets no snapshot. The claim is committed at once all the same if a restart could not repeat what Resolve has
	// decided, such as the start of a new source at the latest offsets.
	Lazy bool
}

// Claim takes over sources. The run must read them from the positions that Claim.Resolve has returned last.
func (c *Committer) Claim(ctx context.Context, claim Claim) error {
	var starts map[string][]source.Position
	var postponed bool
	err := c.Commit(ctx, Checkpoint{Maintains: true}, PrepareFunc(func(ctx context.Context, attempt *Attempt) error {
		var err error
		starts, err = c.resolveStarts(claim)
		if err != nil {
			return err
		}
		if err := c.takeSources(ctx, &attempt.Progress, claim, starts); err != nil {
			return err
		}
		if err := c.progress.CheckNames(starts); err != nil {
			return err
		}
		postponed = claim.Lazy && c.canPostpone(attempt.Progress, starts)
		if postponed {
			return nil
		}
		attempt.Required = true
		return c.checkFilesOnce(ctx)
	}))
	if err != nil {
		return err
	}
	if !postponed {
		c.owned = slices.Sorted(maps.Keys(starts))
		c.lazyClaim = nil
		return nil
	}
	c.lazyClaim = &lazyClaim{Claim: claim, began: map[string]SourceProgress{}, starts: starts}
	for name := range starts {
		c.lazyClaim.began[name] = c.progress.Sources[name]
	}
	return nil
}

// checkFilesOnce fails if the table has lost a data file. The job reads rows from its local cache, and would otherwise
// not notice the loss until a reader or a compaction needed the file.
func (c *Committer) checkFilesOnce(ctx context.Context) error {
	if c.filesChecked || c.options.HasClaimed {
		return nil
	}
	err := c.table.CheckFiles(ctx, c.state)
	c.filesChecked = err == nil
	return err
}

// HasClaimed reports whether this run has ever committed its owner token to the table.
func (c *Committer) HasClaimed() bool { return c.owned != nil || c.options.HasClaimed }

// HasPeers reports whether this writer has claimed sources, and another run owns some other source or bucket.
func (c *Committer) HasPeers() bool {
	for _, read := range c.progress.Sources {
		if c.owned != nil && read.Owner != c.token {
			return true
		}
	}
	return false
}

// resolveStarts returns the lowest positions from which the run must read. If some buckets are further than others, it
// checks that the sources can be read from those buckets' positions too.
func (c *Committer) resolveStarts(claim Claim) (map[string][]source.Position, error) {
	starts, err := claim.Resolve(c.progress)
	if err != nil {
		return nil, err
	}
	if err := c.progress.CheckFits(c.Buckets(), c.table.Location()); err != nil {
		return nil, err
	}
	furthest := c.progress.clone()
	even := true
	for name, read := range c.progress.Sources {
		furthest.Sources[name] = SourceProgress{Positions: read.Furthest()}
		even = even && read.IsEven()
	}
	if !even {
		_, err = claim.Resolve(furthest)
	}
	return starts, err
}

// takeSources makes this writer the owner of some sources in next.
func (c *Committer) takeSources(
	ctx context.Context, next *Progress, claim Claim, starts map[string][]source.Position,
) error {
	routings, err := c.progress.reroute(claim.Keys, c.table.Location())
	if err != nil {
		return err
	}
	next.Routings = routings
	next.Queries = c.progress.queriesAfter(claim.Queries)
	for _, name := range slices.Sorted(maps.Keys(starts)) {
		if err := c.checkMayTake(name, c.progress); err != nil {
			return err
		}
		if err := c.register(ctx, name); err != nil {
			return err
		}
		next.Sources[name] = next.Sources[name].claim(c.token, c.Owns, c.Buckets(), starts[name])
		next.FirstRelease = without(next.FirstRelease, name)
	}
	return nil
}

// checkMayTake fails if, in the given progress, one of the writer's buckets of a source is owned by a run to which the
// writer must yield.
func (c *Committer) checkMayTake(name string, progress Progress) error {
	for bucket := range int32(c.Buckets()) {
		owner := progress.Sources[name].Of(bucket).Owner
		if c.Owns(bucket) && owner != c.token && c.yieldsTo(owner) {
			return &FencedError{name, c.table.Location(), owner}
		}
	}
	return nil
}

func (c *Committer) yieldsTo(owner string) bool {
	switch {
	case c.options.HasClaimed:
		return true
	case c.options.Yields != nil:
		return c.options.Yields(owner)
	}
	return startedLater(owner, c.token)
}

// checkNotFenced fails if the progress in another writer's snapshot shows that this run must stop.
func (c *Committer) checkNotFenced(progress Progress, snapshot *paimon.Snapshot) error {
	for _, name := range c.owned {
		if err := c.checkStillOwned(name, progress, snapshot); err != nil {
			return err
		}
	}
	if c.lazyClaim == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.lazyClaim.began)) {
		if err := progress.CheckKnown(c.table.Location(), name); err != nil {
			return err
		}
		if err := c.checkMayTake(name, progress); err != nil {
			return err
		}
	}
	return nil
}

// checkStillOwned fails unless the writer's buckets of a source still have, in another writer's snapshot, the token and
// the positions that this writer last committed.
func (c *Committer) checkStillOwned(name string, progress Progress, snapshot *paimon.Snapshot) error {
	if err := progress.CheckKnown(c.table.Location(), name); err != nil {
		return err
	}
	for bucket := range int32(c.Buckets()) {
		now := progress.Sources[name].Of(bucket)
		before := c.progress.Sources[name].Of(bucket)
		switch {
		case !c.Owns(bucket):
		case now.Owner != c.token && snapshot != nil && snapshot.ID > c.state.Snapshot.ID:
			return &FencedError{name, c.table.Location(), now.Owner}
		case now.Owner != c.token, !containsPositions(now.Positions, before.Positions):
			return replaced(c.table)
		}
	}
	return nil
}

// containsPositions reports whether all has each position of some. It may have more, since another process of the same
// job may have added a stream.
func containsPositions(all, some []source.Position) bool {
	for _, wanted := range some {
		isWanted := func(p source.Position) bool { return p.Continues(wanted.Stream) && p.Order(wanted) == 0 }
		if !slices.ContainsFunc(all, isWanted) {
			return false
		}
	}
	return true
}

// without returns a copy of names that lacks one name.
func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}
