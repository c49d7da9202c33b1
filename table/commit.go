package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
)

var (
	// ErrConflict is in the error of a commit that another writer has overtaken. Nothing has changed: open the table again,
	// and repeat the update.
	ErrConflict = errors.New("the update must be repeated")
	// ErrInDoubt is in the error of a commit that may have taken effect. CommitRound can then be repeated.
	ErrInDoubt = checkpoint.ErrInDoubt
)

// Change is an update that has not been committed. As JSON, it can be sent to the process that commits. If it never is,
// its files are removed as orphans.
type Change struct {
	location string
	rows     int64
	staged   *dataevolution.Change
}

// Rows returns the number of rows that the change updates.
func (c *Change) Rows() int64 { return c.rows }

// Commit publishes changes, which must come from one snapshot, as one new snapshot. The table then shows that.
func (t *Table) Commit(ctx context.Context, changes ...*Change) error {
	return t.commit(ctx, checkpoint.Round{}, changes)
}

// CommitRound is Commit for a program that numbers its commits upwards. It does nothing if the table has this round of the
// writer's, or a later one, so it is safe to repeat after a crash. The snapshot has them as its user and its identifier.
func (t *Table) CommitRound(ctx context.Context, writer string, round int64, changes ...*Change) error {
	if writer == "" {
		return errors.New("the writer has no name")
	}
	return t.commit(ctx, checkpoint.Round{Writer: writer, Number: round}, changes)
}

func (t *Table) commit(ctx context.Context, round checkpoint.Round, changes []*Change) error {
	var staged []*dataevolution.Change
	for _, c := range changes {
		staged = append(staged, c.staged)
		if c.location != t.plan.Location() {
			return fmt.Errorf("the change is for %q, and this table is %s", c.location, t.plan.Location())
		}
	}
	err := t.writer.CommitAll(ctx, staged, checkpoint.Checkpoint{Round: round})
	if errors.As(err, new(*dataevolution.Conflict)) {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	} else if err == nil {
		t.state = t.sink.State()
	}
	return err
}

const changeFormat = 1

type changeJSON struct {
	Format int
	Table  string
	Rows   int64
	Base   dataevolution.Base
	Reads  []int
	Files  []fileJSON
}

type fileJSON struct {
	Partition []byte
	File      paimon.DataFile
}

// MarshalJSON implements json.Marshaler.
func (c *Change) MarshalJSON() ([]byte, error) {
	j := changeJSON{Format: changeFormat, Table: c.location, Rows: c.rows, Base: c.staged.Base, Reads: c.staged.Reads}
	for _, f := range c.staged.Added {
		j.Files = append(j.Files, fileJSON{[]byte(f.Bucket.Partition), *f.DataFile})
	}
	return json.Marshal(j)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Change) UnmarshalJSON(data []byte) error {
	var j changeJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	} else if j.Format != changeFormat {
		return fmt.Errorf("the change has the format %d, and this release reads %d", j.Format, changeFormat)
	}
	*c = Change{j.Table, j.Rows, &dataevolution.Change{Base: j.Base, Reads: j.Reads}}
	for _, f := range j.Files {
		if f.File.FirstRowID == nil || f.File.Rows <= 0 {
			return fmt.Errorf("the change is damaged: its file %q has no rows", f.File.Name)
		}
		c.staged.Added = append(c.staged.Added, paimon.Placed{Bucket: paimon.BucketID{Partition: string(f.Partition)}, DataFile: &f.File})
	}
	return nil
}
