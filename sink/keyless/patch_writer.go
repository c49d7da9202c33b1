package keyless

import (
	"context"
	"errors"
	"strings"

	"go.uber.org/zap"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
	"merger/sink/kind"
)

// PatchWriter is the kind.Writer of a table with a 'merger.key'. It merges events (incoming inserts, updates and
// deletes) by the same rules as in a table with a primary key, but writes only the columns that change.
//
// Each key has one row. While the key is deleted, a deletion vector marks that row. A row range is some consecutive row
// ids, with the files that hold their columns. What the merge rules store beside a row's columns is in the newest
// Parquet file of the range's ordinary columns.
type PatchWriter struct {
	*Writer
	// rowIDs is the local state, a cache on the local disk that maps each key to its row id. It is nil until events are
	// first written.
	rowIDs *lsm.State
	// tally counts the events that commits have merged since the last TakeTally.
	tally partialupdate.Tally
}

// NewPatchWriter turns a new Writer into that of a table with a 'merger.key'.
func NewPatchWriter(w *Writer) *PatchWriter {
	w.hasMergeState = true
	return &PatchWriter{Writer: w}
}

// Close implements kind.Writer.
func (w *PatchWriter) Close() error {
	w.stopCompaction()
	if w.rowIDs == nil {
		return nil
	}
	return w.rowIDs.Close()
}

// Write implements kind.Writer.
func (w *PatchWriter) Write(events *lsm.Buffer, tolerance fold.Tolerance, newInputs func() fold.Inputs) kind.Rows {
	rows := &patchRows{writer: w}
	rows.drafting = w.drafting(func(ctx context.Context, d *Draft) error {
		if err := w.catchUp(ctx, d); err != nil {
			return err
		}
		newFolder := fold.Folders(w.table.Rules, tolerance)
		rows.patch = &patch{Draft: d, rowIDs: w.rowIDs, newFolder: func() *fold.Folder {
			folder := newFolder()
			folder.NewInputs = newInputs
			return folder
		}}
		return rows.patch.run(ctx, events)
	})
	return rows
}

// patchRows is the checkpoint.Participant that merges the events of one commit.
type patchRows struct {
	*drafting
	writer *PatchWriter
	// patch has written the files of the latest Draft, the uncommitted change.
	patch *patch
}

func (r *patchRows) Rejections() []fold.Rejection {
	fold.SortByOrigin(r.patch.rejected)
	return r.patch.rejected
}

func (r *patchRows) Applied(ctx context.Context, snapshot *paimon.Snapshot) error {
	r.writer.tally.Add(r.patch.tally)
	if changed := r.patch.changedRows.Load(); changed > 0 {
		rewritten := r.patch.rewrittenRows.Load()
		r.log.Info("patched", zap.Int64("rows", changed), zap.Int64("rewritten", rewritten),
			zap.Int64("amplification", rewritten/changed))
	}
	return r.drafting.Applied(ctx, snapshot)
}

// TakeTally implements kind.Writer.
func (w *PatchWriter) TakeTally() partialupdate.Tally {
	tally := w.tally
	w.tally = nil
	return tally
}

// catchUp brings the row ids in local state up to the snapshot on which a draft is based.
//
// Row ids only grow, so it reads just the keys of the rows above the highest row id seen so far. A row that has been
// rewritten or renumbered under a new id has such an id too.
func (w *PatchWriter) catchUp(ctx context.Context, d *Draft) error {
	snapshot := d.state.Snapshot
	if err := w.openRowIDs(ctx, snapshot); err != nil {
		return err
	}
	unseen, err := w.rowIDs.RowIDMark()
	if err != nil || snapshot == nil {
		return err
	}
	if err := kind.Label(w.rowIDs, snapshot); err != nil {
		return err
	}
	keyColumns := request{wanted: make([]bool, d.Width())}
	for _, column := range w.table.EventKey {
		keyColumns.wanted[column] = true
	}
	return w.rowIDs.SetRowIDs(d.Change.Base.RowID, func(set func(paimon.BucketID, []byte, int64) error) error {
		var key []byte
		for _, rowRange := range d.ranges {
			rows := dataevolution.Range{First: max(unseen, rowRange.First), End: rowRange.End}
			err := d.read(ctx, rowRange, rows, keyColumns, func(b *batch) error {
				for i := range b.rows {
					key = value.AppendKey(key[:0], d.fields(), w.table.EventKey, b.row(i))
					if err := set(rowRange.Bucket, key, b.rowID+int64(i)); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// openRowIDs opens the local state, unless it is open. It empties the local state unless that comes from the same
// history as the snapshot, with no rollback in between.
func (w *PatchWriter) openRowIDs(ctx context.Context, snapshot *paimon.Snapshot) error {
	if w.rowIDs != nil {
		return nil
	}
	local, err := w.resources.OpenState(w.table)
	if err != nil {
		return err
	}
	inHistory, err := kind.InHistory(ctx, local, w.table.Table, snapshot)
	if err == nil && !inHistory {
		err = local.Reset()
	}
	if err != nil {
		return errors.Join(err, local.Close())
	}
	w.rowIDs = local
	return nil
}

// FindStored implements kind.Writer. It scans the partitions of the keys. A blob is returned as its descriptor, which
// says where the blob is stored.
func (w *PatchWriter) FindStored(ctx context.Context, keys []kind.Key) ([]*value.Row, error) {
	view, err := Load(ctx, w.table.Table, w.committer.State())
	if err != nil {
		return nil, err
	}
	// found has an entry for each key, by bucket and by the key's bytes.
	found := map[paimon.BucketID]map[string]*value.Row{}
	for _, key := range keys {
		if found[key.Bucket] == nil {
			found[key.Bucket] = map[string]*value.Row{}
		}
		found[key.Bucket][string(key.Bytes)] = nil
	}
	var key []byte
	for _, rowRange := range view.ranges {
		inBucket := found[rowRange.Bucket]
		if inBucket == nil {
			continue
		}
		err := view.read(ctx, rowRange, rowRange.Range, view.storedRows(w.table), func(b *batch) error {
			for i := range b.rows {
				values := b.row(i)[:len(view.fields())]
				key = value.AppendKey(key[:0], view.fields(), w.table.EventKey, values)
				if _, wanted := inBucket[string(key)]; wanted {
					hidden := b.hidden(i)
					inBucket[string(key)] = &value.Row{
						Values: value.CloneAll(values),
						Hidden: strings.Clone(hidden.mergeState.S),
						Kind:   hidden.rowKind(),
					}
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	rows := make([]*value.Row, len(keys))
	for i, key := range keys {
		rows[i] = found[key.Bucket][string(key.Bytes)]
	}
	return rows, nil
}
