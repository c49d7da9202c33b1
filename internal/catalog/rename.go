package catalog

import (
	"context"
	"errors"
	"fmt"
	"path"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/schema"
)

// Renaming a table moves its folder, and the folder of its dead letters (the input records that it could not take). A
// marker in each folder says that the renaming has not ended, so the same statement can go on after a crash. See
// paimon.Renaming, and move.go for the steps of one folder.

// Rename is the renaming of one table within its database.
type Rename struct{ From, To Place }

func (r Rename) marker() paimon.Renaming {
	return paimon.Renaming{From: path.Base(r.From.Folder), To: path.Base(r.To.Folder)}
}

func (r Rename) ofDeadLetters() Rename { return Rename{DeadLettersAt(r.From), DeadLettersAt(r.To)} }

// Progress reports whether an earlier attempt has reached the new folder, and whether the table is found there now.
func (r Rename) Progress(ctx context.Context) (hasBegun, hasMoved bool, err error) {
	stored, err := paimon.ReadRenaming(ctx, r.To.Store, r.To.Folder)
	if stored != r.marker() || err != nil {
		return false, false, err
	}
	schemas, err := paimon.ReadSchemas(ctx, r.To.Store, r.To.Folder)
	if errors.Is(err, paimon.ErrRenaming) {
		return true, false, nil
	}
	return true, len(schemas) > 0, err
}

// Rename plans a renaming. The table must exist, and its new name must be free, unless Progress says that the renaming
// has begun. The caller must run Rename.Finish after the action.
func (c *Catalog) Rename(ctx context.Context, r Rename) (Action, error) {
	schemas, err := c.planMove(ctx, r, func(*schema.Table) bool { return true })
	if err != nil {
		return nil, err
	}
	deadLetters, err := c.planMove(ctx, r.ofDeadLetters(), IsDeadLetters)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if err := r.move(ctx, deadLetters != nil); err != nil {
			return err
		}
		// Iceberg metadata names files by their absolute paths, so the caller must have it written again.
		former, err := paimon.NewTable(r.From.Store, r.From.Folder, schemas[len(schemas)-1])
		if err != nil || iceberg.Folder(former) == former.Folder {
			return nil //nolint:nilerr // A table whose definition merger cannot use has no metadata from merger.
		}
		return iceberg.Remove(ctx, former)
	}, nil
}

// planMove plans to move one folder, if it has a table that isWanted accepts, and returns that table's definitions.
func (c *Catalog) planMove(ctx context.Context, r Rename, isWanted func(*schema.Table) bool) ([]*schema.Table, error) {
	hasBegun, hasMoved, err := r.Progress(ctx)
	if err != nil {
		return nil, err
	}
	if hasMoved {
		if _, err := c.Schemas(ctx, r.From); errors.Is(err, paimon.ErrRenaming) || r.isBarred(ctx) {
			c.plan(r.From, folder{})
		}
		return c.Schemas(ctx, r.To)
	}
	schemas, err := c.Schemas(ctx, r.From)
	if err != nil || len(schemas) == 0 || !isWanted(schemas[len(schemas)-1]) {
		return nil, err
	}
	if !hasBegun {
		taken, err := c.Schemas(ctx, r.To)
		if err != nil {
			return nil, err
		}
		if len(taken) > 0 {
			return nil, r.errTaken()
		}
	}
	c.plan(r.From, folder{})
	c.plan(r.To, folder{true, schemas})
	return schemas, nil
}

// ErrTaken is wrapped by the error for a new name that another table has.
var ErrTaken = errors.New("exists already")

func (r Rename) errTaken() error {
	return fmt.Errorf("the table %s %w", path.Base(r.To.Folder), ErrTaken)
}

// move moves the table and its dead letters. A running writer must not be left with only one of the two.
func (r Rename) move(ctx context.Context, hasDeadLetters bool) error {
	if !hasDeadLetters {
		return r.moveFolder(ctx)
	}
	order := []Rename{r, r.ofDeadLetters()}
	if !storage.RenamesFolders(r.From.Store) {
		// Copying takes long, so nobody may use the table under either name until its dead letters have moved.
		_, hasMoved, err := r.Progress(ctx)
		if err == nil && !hasMoved {
			_, err = r.bar(ctx)
		}
		if err != nil {
			return err
		}
		order = []Rename{r.ofDeadLetters(), r}
	}
	for _, each := range order {
		if err := each.moveFolder(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Finish removes the markers, after which the renaming cannot be taken up again.
func (r Rename) Finish(ctx context.Context) error {
	for _, moved := range []Place{DeadLettersAt(r.To), r.To} {
		if err := moved.Store.Delete(ctx, paimon.RenamingMarker(moved.Store, moved.Folder).Name); err != nil {
			return err
		}
	}
	return nil
}
