package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/keyless"
	"merger/sink/kind"
	"merger/sink/primarykey"
)

// OpenReader returns the reader of one state of a table. The Reader need not be closed.
func OpenReader(ctx context.Context, table *paimon.Table, state *paimon.State) (Reader, error) {
	if table.Kind == paimon.PrimaryKeyTable {
		return primarykey.NewReader(table, state), nil
	}
	return keyless.NewReader(ctx, table, state)
}

// CheckFinished fails if a snapshot may hold several rows of one key, as another engine's snapshot can. They would have
// to be merged, and a Reader does not merge. The snapshot may be nil.
func CheckFinished(table *paimon.Table, snapshot *paimon.Snapshot) error {
	if snapshot == nil || checkpoint.IsOurs(snapshot) || !table.Layout.OtherEnginesLeaveUnmergedRows {
		return nil
	}
	return fmt.Errorf("another engine wrote snapshot %d of %s, and its rows may still need merging; read it with that "+
		"engine", snapshot.ID, table.Location())
}

// NewKey returns the key of a row. Only the row's key columns are read.
func NewKey(table *catalog.Table, row []value.Value) Key { return kind.NewKey(table, row) }

// FindLocal returns a key's row from local state, the writer's cache of rows on the local disk. The row is nil if the
// key is unknown or deleted. If local state cannot answer, FindLocal reports false, and the caller must use a Reader.
func (s *Sink) FindLocal(ctx context.Context, key Key) (row []value.Value, answered bool, err error) {
	return s.writer.FindLocal(ctx, key)
}

// FindStored returns the stored row of each key, with the state that the merge rules keep beside the columns. A deleted
// key may have a tombstone. It returns nil for an unknown key.
func (s *Sink) FindStored(ctx context.Context, keys []Key) ([]*value.Row, error) {
	return s.writer.FindStored(ctx, keys)
}

// ScanStored calls visit with the stored row of each key in the writer's buckets, as kind.Writer describes. The table
// must have a primary key or a 'merger.key'. If the Sink's snapshot has expired, ScanStored moves the Sink to the
// latest snapshot and starts again, so it may visit a key more than once.
func (s *Sink) ScanStored(ctx context.Context, visit func(bucket int32, row *value.Row) error) error {
	for {
		before := s.State()
		err := s.writer.ScanStored(ctx, visit)
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := s.Follow(ctx); err != nil {
			return err
		}
		if s.State() == before {
			return err
		}
	}
}
