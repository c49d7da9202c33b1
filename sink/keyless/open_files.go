package keyless

import (
	"context"
	"fmt"
	"io"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/internal/value"
)

// A row range is some consecutive row ids, with the files that hold their columns. Its normal files are the Parquet
// files of the ordinary columns. A BLOB column lies in blob files, or holds descriptors, which point to bytes in other
// files. A batch is the buffer for a few consecutive rows.

// filler fills some columns of a batch from one file.
type filler = func(*batch) error

// openFiles are the files from which a request reads some rows of a row range. Each column may come from another file.
type openFiles struct {
	*View
	request
	rowRange *dataevolution.RowRange
	rows     dataevolution.Range

	// fillers fill all wanted columns but the blobs.
	fillers []filler
	// blobFillers load the blobs. They run last, and only if the row is needed. If there are any, each batch has just
	// one row.
	blobFillers []filler
	// sequential is set if a filler cannot skip rows, and so must be called for every batch.
	sequential bool
	// env evaluates the request's filter.
	env expr.Env

	parquet  map[*paimon.DataFile]*datafile.Columns
	sidecars map[*paimon.DataFile]*sidecar
	closers  []io.Closer
}

func (o *openFiles) close() {
	for _, file := range o.closers {
		_ = file.Close() // The file was only read.
	}
}

// fill fills the wanted columns of a batch.
func (o *openFiles) fill(b *batch) error {
	if column := o.rowIDColumn(); o.wanted[column] {
		for i := range b.rows {
			b.row(i)[column] = value.Int(b.rowID + int64(i))
		}
	}
	for _, fill := range o.fillers {
		if err := fill(b); err != nil {
			return err
		}
	}
	if len(o.blobFillers) == 0 || b.skipped[0] {
		return nil
	}
	if o.filter != nil {
		o.env.Row = b.row(0)
		b.skipped[0] = !o.filter.Eval(&o.env).True()
		if b.skipped[0] || o.env.Err != nil {
			return o.env.Err
		}
	}
	for _, fill := range o.blobFillers {
		if err := fill(b); err != nil {
			return err
		}
	}
	return nil
}

// open opens the files of the wanted columns. It fills the columns of a batch that are the same in every row.
func (o *openFiles) open(ctx context.Context, b *batch) error {
	partition, err := o.partitionRow(o.rowRange.Bucket)
	if err != nil {
		return err
	}
	o.parquet = map[*paimon.DataFile]*datafile.Columns{}
	o.sidecars = map[*paimon.DataFile]*sidecar{}
	fields := o.fields()
	if sequenceColumn := o.rowIDColumn() + 1; o.wanted[sequenceColumn] {
		b.fillColumn(sequenceColumn, value.Int(o.rowRange.Version()))
	}
	// The filter runs before the blobs are loaded, and the caller evaluates it again. So it cannot be used here if it
	// reads a blob, or could give another answer the second time.
	hasBlob := func(column int) bool { return column < len(fields) && fields[column].Type.HasBlob() }
	if o.filter != nil && (o.filter.Volatile || slices.ContainsFunc(o.filter.Reads, hasBlob)) {
		o.filter = nil
	}
	for column := range fields {
		switch {
		case !o.wanted[column]:
		case o.isPartitionColumn(column):
			b.fillColumn(column, partition[column])
		default:
			if err := o.openColumn(ctx, column); err != nil {
				return err
			}
		}
	}
	if o.upgrade == nil {
		return nil
	}
	return o.openMergeState(ctx)
}

// openMergeState adds the filler of the merge state, which the merge rules store with each row beside its columns. It
// reads only the newest normal file, since each has the whole merge state, whichever columns it holds.
func (o *openFiles) openMergeState(ctx context.Context) error {
	newest := o.rowRange.Files[0]
	file, err := o.openParquet(ctx, newest)
	if err != nil {
		return err
	}
	if err := file.Want(&datafile.StateField, &datafile.StateField, 0); err != nil {
		return err
	}
	var upgrade *partialupdate.Upgrade
	if newest.SchemaID != o.table.Schema.ID {
		upgrade, err = o.upgrade(ctx, newest.SchemaID)
		if err != nil {
			return err
		}
	}
	var stored [batchRows]value.Value
	o.fillers = append(o.fillers, func(b *batch) error {
		if err := file.Fill(stored[:], 1, b.rows); err != nil {
			return err
		}
		copy(b.mergeStates[:], stored[:b.rows])
		if upgrade == nil {
			return nil
		}
		for i := range b.rows {
			row := value.Row{Values: b.row(i), Hidden: stored[i].S}
			if err := upgrade.UpgradeHidden(&row); err != nil {
				return err
			}
			b.mergeStates[i] = mergeStateOf(&row)
		}
		return nil
	})
	return nil
}

// openColumn adds the fillers of one column.
func (o *openFiles) openColumn(ctx context.Context, column int) error {
	field := &o.fields()[column]
	asDescriptor := o.readOptions.Descriptors || slices.Contains(o.copied, column)
	if paimon.FileKindOf(o.table.Schema, *field) == paimon.InBlobFile {
		blobs := o.newBlobColumn(o.rowRange, field, o.rows)
		o.closers = append(o.closers, blobs)
		o.blobFillers = append(o.blobFillers, func(b *batch) (err error) {
			b.cells[column], err = blobs.value(ctx, b.rowID, asDescriptor)
			return err
		})
		return nil
	}
	providers := o.rowRange.Providers(o.schemas, *field, o.rows)
	switch {
	case len(providers) == 0 && field.Type.NotNull:
		return fmt.Errorf("no file of %s has the NOT NULL column %s for the rows %s; fill it with UPDATE",
			o.table.Location(), field.Name, o.rows)
	case len(providers) == 0:
		return nil
	case len(providers) > 1:
		return o.openSplitRow(ctx, providers, column)
	}
	if field.Type.Blob && !asDescriptor {
		// The file holds descriptors, and the caller wants the blobs that they point to.
		sources := o.table.NewBlobSources(ctx)
		o.closers = append(o.closers, sources)
		o.blobFillers = append(o.blobFillers, func(b *batch) (err error) {
			b.cells[column], err = sources.Resolve(b.cells[column])
			return err
		})
	}
	provider := providers[0]
	if o.prefersSidecar(provider) {
		return o.openSidecar(ctx, provider, column)
	}
	if o.parquet[provider.DataFile] == nil {
		file, err := o.openParquet(ctx, provider.DataFile)
		if err != nil {
			return err
		}
		o.parquet[provider.DataFile] = file
		o.fillers = append(o.fillers, func(b *batch) error { return file.Fill(b.cells, b.width, b.rows) })
	}
	return o.parquet[provider.DataFile].Want(&provider.Written, field, column)
}

// openParquet opens a file, positioned at the first row of o.rows.
func (o *openFiles) openParquet(ctx context.Context, stored *paimon.DataFile) (*datafile.Columns, error) {
	skippedRows := o.rows.First - dataevolution.RangeOf(stored).First
	file, err := o.table.OpenColumnFile(ctx, o.rowRange.Bucket, stored, skippedRows)
	if err != nil {
		return nil, err
	}
	o.closers = append(o.closers, file)
	o.sequential = true
	return file, nil
}

// openSplitRow adds the fillers of a ROW column whose fields come from several files. The ROW is NULL only where every
// one of the files has NULL.
func (o *openFiles) openSplitRow(ctx context.Context, providers []dataevolution.Provider, column int) error {
	field := &o.fields()[column]
	// partial holds the batch's values of the column, as each file has them.
	partial := make([][batchRows]value.Value, len(providers))
	for i, provider := range providers {
		file, err := o.openParquet(ctx, provider.DataFile)
		if err != nil {
			return err
		}
		if err := file.Want(&provider.Written, field, 0); err != nil {
			return err
		}
		o.fillers = append(o.fillers, func(b *batch) error { return file.Fill(partial[i][:], 1, b.rows) })
	}
	members := make([]value.Value, len(field.Type.Fields))
	var fileMembers []value.Value
	o.fillers = append(o.fillers, func(b *batch) error {
		for row := range b.rows {
			clear(members)
			isNull := true
			for i, provider := range providers {
				if !partial[i][row].Valid {
					continue
				}
				isNull = false
				fileMembers = partial[i][row].Members(fileMembers[:0])
				for _, member := range provider.Fields {
					members[member] = fileMembers[member]
				}
			}
			if isNull {
				b.row(row)[column] = value.Value{}
			} else {
				b.row(row)[column] = value.Nest(members)
			}
		}
		return nil
	})
	return nil
}
