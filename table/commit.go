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
	// ErrConflict is in the error of a commit if another writer has changed data that the update reads or writes, after
	// the snapshot on which the update was made. Nothing has been committed. Open the table again, and repeat the
	// update.
	ErrConflict = errors.New("the update must be repeated")
	// ErrInDoubt is in the error of a commit that may or may not have taken effect. It is safe to repeat a CommitRound
	// that fails so.
	ErrInDoubt = checkpoint.ErrInDoubt
)

// Change is an update whose files have been written, but not committed. It can be encoded as JSON, and sent to the
// process that commits. If it is never committed, its files are deleted by orphan removal, the cleanup of files that no
// snapshot names.
type Change struct {
	// location is that of the table.
	location string
	rows     int64
	drafted  *dataevolution.TableChange
}

// Rows returns the number of rows that the change updates.
func (c *Change) Rows() int64 { return c.rows }

// Commit publishes changes as one new snapshot, which the Table then shows. The changes must all have been made on the
// same snapshot.
func (t *Table) Commit(ctx context.Context, changes ...*Change) error {
	return t.commit(ctx, checkpoint.Round{}, changes)
}

// CommitRound is like Commit, for a program that gives its commits rising numbers, called rounds. The writer is the
// program's name for itself. If the table already has this round of the writer, or a later round, CommitRound does
// nothing. So it is safe to repeat after a crash.
//
// The new snapshot has the writer as its commit user, and the round as its commit identifier.
func (t *Table) CommitRound(ctx context.Context, writer string, round int64, changes ...*Change) error {
	if writer == "" {
		return errors.New("the writer has no name")
	}
	return t.commit(ctx, checkpoint.Round{Writer: writer, Number: round}, changes)
}

func (t *Table) commit(ctx context.Context, round checkpoint.Round, changes []*Change) error {
	var drafted []*dataevolution.TableChange
	for _, change := range changes {
		if change.location != t.definition.Location() {
			return fmt.Errorf("the change is for %q, and this table is %s", change.location, t.definition.Location())
		}
		drafted = append(drafted, change.drafted)
	}
	err := t.writer.CommitAll(ctx, drafted, checkpoint.Checkpoint{Round: round})
	if errors.As(err, new(*dataevolution.Conflict)) {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	if err != nil {
		return err
	}
	t.state = t.sink.State()
	return nil
}

// changeFormat is the version of changeJSON.
const changeFormat = 1

// changeJSON is a Change as it is sent between processes.
type changeJSON struct {
	Format int
	Table  string
	Rows   int64
	Base   dataevolution.Base
	// Reads holds the field ids of the columns that the update has read.
	Reads []int
	Files []fileJSON
}

type fileJSON struct {
	// Partition is binary, and so cannot be a JSON string.
	Partition []byte
	File      paimon.DataFile
}

// MarshalJSON implements json.Marshaler.
func (c *Change) MarshalJSON() ([]byte, error) {
	encoded := changeJSON{
		Format: changeFormat,
		Table:  c.location,
		Rows:   c.rows,
		Base:   c.drafted.Base,
		Reads:  c.drafted.Reads,
	}
	for _, file := range c.drafted.Added {
		encoded.Files = append(encoded.Files, fileJSON{[]byte(file.Bucket.Partition), *file.DataFile})
	}
	return json.Marshal(encoded)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Change) UnmarshalJSON(data []byte) error {
	var encoded changeJSON
	if err := json.Unmarshal(data, &encoded); err != nil {
		return err
	}
	if encoded.Format != changeFormat {
		return fmt.Errorf("the change has the format %d, and this release reads %d", encoded.Format, changeFormat)
	}
	drafted := &dataevolution.TableChange{Base: encoded.Base, Reads: encoded.Reads}
	for _, entry := range encoded.Files {
		if entry.File.FirstRowID == nil || entry.File.Rows <= 0 {
			return fmt.Errorf("the change is damaged: its file %q has no rows", entry.File.Name)
		}
		bucket := paimon.BucketID{Partition: string(entry.Partition)}
		drafted.Added = append(drafted.Added, paimon.BucketFile{Bucket: bucket, DataFile: &entry.File})
	}
	*c = Change{location: encoded.Table, rows: encoded.Rows, drafted: drafted}
	return nil
}
