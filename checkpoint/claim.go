package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"merger/internal/paimon"
	"merger/internal/source"
	"merger/sink"
)

// FencedError is the ErrFenced of one source.
type FencedError struct {
	Source, Location string
	// By is the newer run's token.
	By string
}

func (e *FencedError) Error() string {
	return fmt.Sprintf("%v the source %s of %s; this one has committed nothing since, and need not be restarted", ErrFenced, e.Source, e.Location)
}

func (*FencedError) Unwrap() error { return ErrFenced }

// Token returns the token with which the writer claims sources.
func (c *Committer) Token() string { return c.token }

// Buckets returns how many buckets have positions of their own.
func (c *Committer) Buckets() int { return max(1, c.table.Options.Buckets) }

// Owns reports whether the writer is to write and compact a bucket.
func (c *Committer) Owns(bucket int32) bool {
	return c.options.Buckets == nil || slices.Contains(c.options.Buckets, bucket)
}

// Leads reports whether the writer is the one of its group that looks after the table as a whole.
func (c *Committer) Leads() bool { return c.Owns(0) }

// isAmongOthers reports whether another run has a part of the table, or has had.
func (c *Committer) isAmongOthers() bool {
	for _, s := range c.progress.Sources {
		if c.owned != nil && s.Owner != c.token {
			return true
		}
	}
	return false
}

// Claim takes over sources, for the writer's buckets. Given the table's progress, resolve returns where each of them starts.
func (c *Committer) Claim(ctx context.Context, resolve func(Progress) (map[string][]source.Position, error)) error {
	return c.ClaimWithKeys(ctx, nil, resolve)
}

// ClaimWithKeys is Claim for a job whose records get their buckets from some keys. It refuses buckets that other keys have
// left uneven.
func (c *Committer) ClaimWithKeys(
	ctx context.Context, keys BucketKeys, resolve func(Progress) (map[string][]source.Position, error),
) error {
	// Local state would hide a lost file from the job, until a reader or a compaction needed it.
	if c.options.Resumes == "" {
		if err := c.table.CheckFiles(ctx, c.state); err != nil {
			return err
		}
	}
	var names []string
	err := c.commit(ctx, paimon.Append, func(*sink.ChangeSet) (*Progress, error) {
		starts, err := resolve(c.progress)
		if err = cmp.Or(err, c.checkFurthest(resolve)); err != nil {
			return nil, err
		}
		next := c.progress.clone()
		next.Routings, err = c.progress.reroute(keys, c.table.Location())
		if err != nil {
			return nil, err
		}
		names = names[:0]
		for name, positions := range starts {
			if err := cmp.Or(c.checkYields(name), c.note(ctx, name)); err != nil {
				return nil, err
			}
			next.Sources[name] = next.Sources[name].claim(c.token, c.Owns, c.Buckets(), positions)
			names = append(names, name)
		}
		next.FirstRelease = slices.DeleteFunc(slices.Clone(next.FirstRelease), func(name string) bool {
			return slices.Contains(names, name)
		})
		return &next, c.progress.CheckNames(starts)
	})
	c.owned = names
	if err != nil {
		return err
	}
	return c.DeliverPending(ctx)
}

// checkFurthest has resolve try the positions of the buckets that are ahead, too.
func (c *Committer) checkFurthest(resolve func(Progress) (map[string][]source.Position, error)) (err error) {
	if !c.progress.Fits(c.Buckets()) {
		return c.errUneven()
	}
	furthest := c.progress.clone()
	even := true
	for name, s := range furthest.Sources {
		furthest.Sources[name] = SourceProgress{Positions: s.Furthest()}
		even = even && s.IsEven()
	}
	if !even {
		_, err = resolve(furthest)
	}
	return err
}

func (c *Committer) errUneven() error {
	return fmt.Errorf("'bucket' of %s has been changed, and must first be changed back: %w", c.table.Location(), ErrUneven)
}

// checkYields fails unless the writer may take a source from those who have its buckets.
func (c *Committer) checkYields(name string) error {
	for bucket := range int32(c.Buckets()) {
		owner := c.progress.Sources[name].Of(bucket).Owner
		if c.Owns(bucket) && ((c.options.Resumes != "" && owner != c.token) || (c.options.Yields != nil && c.options.Yields(owner))) {
			return &FencedError{name, c.table.Location(), owner}
		}
	}
	return nil
}

// checkOwned fails unless the writer's buckets are as it has left them, in the progress of another snapshot.
func (c *Committer) checkOwned(name string, progress Progress, s *paimon.Snapshot) error {
	if slices.Contains(progress.Lost, name) {
		return progress.CheckKnown(c.table.Location(), name)
	}
	for bucket := range int32(c.Buckets()) {
		now := progress.Sources[name].Of(bucket)
		before := c.progress.Sources[name].Of(bucket)
		// Another instance may have added a stream.
		moved := slices.ContainsFunc(before.Positions, func(p source.Position) bool {
			return !slices.ContainsFunc(now.Positions, func(q source.Position) bool { return q.Continues(p.Stream) && q.Order(p) == 0 })
		})
		switch {
		case !c.Owns(bucket):
		case now.Owner != c.token && s != nil && s.ID > c.state.Snapshot.ID:
			return &FencedError{name, c.table.Location(), now.Owner}
		case now.Owner != c.token, moved:
			return c.errReplaced()
		}
	}
	return nil
}
