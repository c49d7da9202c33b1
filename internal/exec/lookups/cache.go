// Package lookups keeps local copies of the tables that lookup joins read.
//
// An index is the rows that one lookup may find, sorted by the lookup's key, in temporary files. It is built from the
// whole table when it is first needed. From then on it follows the table's snapshots, at a cost that depends on their
// changes and not on the table's size.
package lookups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/sink/changes"
)

// Relation is the plan.Relation of a table that is looked up.
type Relation interface {
	plan.Relation
	// Stored returns the table, whose columns are the relation's.
	Stored() *paimon.Table
}

// Cache holds indexes. The zero Cache is empty. It is safe for concurrent use, and must be closed.
type Cache struct {
	mu      sync.Mutex
	indexes map[string]*index
}

// Read calls use with the rows that a lookup may find in its table's latest snapshot:
//
//	AppendKey of the row, row id → 1, row
//
// The row is encoded by value.AppendCells, and has the columns of the lookup's right side. The id is left out if the
// lookup finds one row at most.
func (c *Cache) Read(
	ctx context.Context, node *plan.Lookup, newSorter func() *lsm.Sorter, use func(*state.Reader) error,
) error {
	x, err := c.indexFor(node, newSorter)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.catchUp(ctx); err != nil {
		return fmt.Errorf("looking up %s: %w", node.Table().Relation(), err)
	}
	rows, err := x.states.NewReader(ctx, rowsState)
	if err != nil {
		return err
	}
	err = use(rows)
	return cmp.Or(err, rows.Close())
}

func (c *Cache) indexFor(node *plan.Lookup, newSorter func() *lsm.Sorter) (*index, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := fmt.Sprint(plan.Hash(node.Join.Right), node.Join.Keys)
	if known := c.indexes[name]; known != nil {
		return known, nil
	}
	created, err := newIndex(node, newSorter)
	if err != nil {
		return nil, err
	}
	if c.indexes == nil {
		c.indexes = map[string]*index{}
	}
	c.indexes[name] = created
	return created, nil
}

// Close deletes the indexes. The Cache is empty afterwards.
func (c *Cache) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.indexes {
		err = errors.Join(err, x.remove())
	}
	c.indexes = nil
	return err
}

// errMustRebuild says that the index cannot follow the table's changes.
var errMustRebuild = errors.New("the index must be built again")

// catchUp brings the index to the table's latest snapshot.
func (x *index) catchUp(ctx context.Context) error {
	for {
		latest, err := x.table.LatestSnapshot(ctx)
		if err != nil {
			return err
		}
		err = x.moveTo(ctx, latest)
		if err == nil {
			x.snapshot = latest
			x.states.DeleteMerged(ctx)
			return nil
		}
		x.snapshot = nil
		if latest == nil || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// A file is missing. That is to be expected only if the snapshot has expired meanwhile.
		if exists, checkErr := x.table.HasSnapshot(ctx, latest); exists || checkErr != nil {
			return err
		}
	}
}

func (x *index) moveTo(ctx context.Context, latest *paimon.Snapshot) error {
	if x.snapshot != nil && latest != nil && x.snapshot.Fingerprint() == latest.Fingerprint() {
		return nil
	}
	if err := x.changes.CheckColumns(ctx, latest); err != nil {
		return err
	}
	if x.snapshot != nil && latest != nil {
		err := x.apply(ctx, func(visit changes.Visitor) error { return x.readChanges(ctx, latest, visit) })
		if !errors.Is(err, errMustRebuild) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := x.table.CheckStored(ctx); err != nil {
		return fmt.Errorf("%s has been dropped or created again; %w", x.table.Location(), checkpoint.ErrAltered)
	}
	x.states.Drop(rowsState)
	x.states.Drop(keysState)
	return x.apply(ctx, func(visit changes.Visitor) error { return x.changes.Rows(ctx, latest, visit) })
}

// readChanges visits the changes of each snapshot after the index's, up to the latest.
func (x *index) readChanges(ctx context.Context, latest *paimon.Snapshot, visit changes.Visitor) error {
	parent, err := x.table.PollSnapshot(ctx, x.snapshot.ID)
	if err != nil {
		return err
	}
	if parent == nil || parent.Fingerprint() != x.snapshot.Fingerprint() || parent.ID >= latest.ID {
		return errMustRebuild
	}
	for parent.ID < latest.ID {
		snapshot, err := x.table.PollSnapshot(ctx, parent.ID+1)
		if err != nil {
			return err
		}
		if snapshot == nil {
			return errMustRebuild
		}
		if err := x.changes.Of(ctx, parent, snapshot, visit); err != nil {
			return err
		}
		parent = snapshot
	}
	return nil
}
