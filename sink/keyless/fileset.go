package keyless

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/paimon/blobfile"
	"merger/internal/paimon/datafile"
	"merger/internal/value"
	"merger/schema"
)

// fileSet writes some columns of consecutive rows. Most columns go into one Parquet file, the normal file. Blob
// columns, and VECTOR columns if the table says so, go into dedicated files beside it. When a dedicated file reaches
// its maximum size, the next one is started.
type fileSet struct {
	*Draft
	id          paimon.BucketID
	purpose     paimon.Purpose
	bufferBytes int64
	// fields are the columns that are written.
	fields schema.Fields
	// series has an entry for the normal file, one for all VECTOR files, and one for each blob column, in that order.
	// It leaves out those that have no column.
	series []*fileSeries
	// onlyFile is set while the set is one open Parquet file that takes each row as it is, as in most tables.
	onlyFile *paimon.ColumnFileWriter
	// descriptorColumns are the places, among fields, of the columns that accept only blob descriptors. A descriptor is
	// a reference to bytes in another file.
	descriptorColumns []int
	// blobSources reads the blobs that are given as descriptors.
	blobSources *paimon.BlobSources

	// rows counts the rows that have been added.
	rows int64
	// deleted holds the positions of the rows that have been added as deleted.
	deleted *roaring.Bitmap
	// rowIDs are the ids of the rows. They are empty for new rows, which get their ids when they are committed.
	rowIDs dataevolution.Range
}

// fileSeries writes some columns of a fileSet into one file after another.
type fileSeries struct {
	kind   paimon.FileKind
	fields schema.Fields
	// places are the places of those columns in a row of the fileSet.
	places []int
	// withMergeState is set if the files have one more column, for the state that the merge rules store with each row
	// of a table with a 'merger.key'.
	withMergeState bool
	// bytesMax is the size at which a dedicated file is ended.
	bytesMax int64

	// out is the open file, or nil between two files.
	out      fileWriter
	finished []*paimon.DataFile
	// values is the row that is being written.
	values []value.Value
}

// fileWriter writes one Parquet file or one blob file.
type fileWriter interface {
	Add([]value.Value) error
	Size() int64
	Finish(paimon.Purpose) (*paimon.DataFile, error)
	Abort()
}

// newFileSet returns a fileSet, which must be closed.
func (d *Draft) newFileSet(
	ctx context.Context, id paimon.BucketID, fields schema.Fields, purpose paimon.Purpose, bufferBytes int64,
) *fileSet {
	s := &fileSet{
		Draft:       d,
		id:          id,
		purpose:     purpose,
		bufferBytes: bufferBytes,
		fields:      fields,
		blobSources: d.table.NewBlobSources(ctx),
		deleted:     roaring.New(),
	}
	bytesMax := [...]int64{
		paimon.InVectorFile: d.options.EmbeddingFileBytes,
		paimon.InBlobFile:   d.options.BlobFileBytes,
	}
	for place, field := range fields {
		kind := paimon.FileKindOf(d.table.Schema, field)
		at := slices.IndexFunc(s.series, func(series *fileSeries) bool { return series.kind == kind })
		if at < 0 || kind == paimon.InBlobFile {
			at = len(s.series)
			s.series = append(s.series, &fileSeries{kind: kind, bytesMax: bytesMax[kind]})
		}
		series := s.series[at]
		series.fields = append(series.fields, field)
		series.places = append(series.places, place)
		if paimon.HoldsDescriptors(d.table.Schema, field) {
			s.descriptorColumns = append(s.descriptorColumns, place)
		}
	}
	slices.SortStableFunc(s.series, func(a, b *fileSeries) int { return int(a.kind) - int(b.kind) })
	if first := s.series[0]; d.hasMergeState && first.kind == paimon.InNormalFile {
		first.fields = append(first.fields, datafile.StateField)
		first.withMergeState = true
	}
	return s
}

// add adds a row. In a column of blob files, value.Unchanged keeps the stored blob.
func (s *fileSet) add(ctx context.Context, values []value.Value, h hidden) error {
	if s.onlyFile != nil && !h.deleted {
		s.rows++
		return s.onlyFile.WriteValues(values)
	}
	return s.addToEachSeries(ctx, values, h)
}

func (s *fileSet) addToEachSeries(ctx context.Context, values []value.Value, h hidden) error {
	for _, place := range s.descriptorColumns {
		if _, isDescriptor := blobfile.ParseDescriptor(values[place].S); values[place].Valid && !isDescriptor {
			return fmt.Errorf("the column %s is in 'blob-descriptor-field', and takes only descriptors; make one with "+
				"sys.path_to_descriptor", s.fields[place].Name)
		}
	}
	if h.deleted {
		s.deleted.Add(uint32(s.rows))
	}
	s.rows++
	for _, series := range s.series {
		if series.out == nil {
			if err := s.startFile(ctx, series); err != nil {
				return err
			}
		}
		own := values
		if series.withMergeState || len(s.series) > 1 {
			own = series.pick(values, h)
		}
		if err := series.out.Add(own); err != nil {
			return err
		}
		if series.kind != paimon.InNormalFile && series.out.Size() >= series.bytesMax {
			if err := series.finishFile(s.purpose); err != nil {
				return err
			}
		}
	}
	return nil
}

// pick returns the values of a row that go into the series' files.
func (s *fileSeries) pick(values []value.Value, h hidden) []value.Value {
	s.values = s.values[:0]
	for _, place := range s.places {
		s.values = append(s.values, values[place])
	}
	if s.withMergeState {
		s.values = append(s.values, h.mergeState)
	}
	return s.values
}

func (s *fileSet) startFile(ctx context.Context, series *fileSeries) error {
	if series.kind == paimon.InBlobFile {
		out, err := s.table.CreateBlobs(ctx, s.id, series.fields[0], s.blobSources)
		if err != nil {
			return err
		}
		series.out = out
		return nil
	}
	isOnlyFile := series.kind == paimon.InNormalFile && len(s.series) == 1
	withSidecar := isOnlyFile && s.options.Sidecars
	out, err := s.table.CreateColumnFile(ctx, s.id, series.fields, withSidecar, s.bufferBytes)
	if err != nil {
		return err
	}
	series.out = out
	if isOnlyFile && !series.withMergeState && !withSidecar && s.descriptorColumns == nil {
		s.onlyFile = out
	}
	return nil
}

func (s *fileSeries) finishFile(purpose paimon.Purpose) error {
	if s.out == nil {
		return nil
	}
	file, err := s.out.Finish(purpose)
	if err != nil {
		return err
	}
	s.finished = append(s.finished, file)
	s.out = nil
	return nil
}

// finish returns the files, with the normal file first, and makes them the caller's. The files have no row ids yet. If
// rows were added as deleted, finish adds a deletion vector that marks them to the draft, the uncommitted change to
// which the files belong.
func (s *fileSet) finish() ([]*paimon.DataFile, error) {
	var files []*paimon.DataFile
	for _, series := range s.series {
		if err := series.finishFile(s.purpose); err != nil {
			return nil, err
		}
		files = append(files, series.finished...)
	}
	s.series = nil
	if !s.deleted.IsEmpty() {
		rowRange := &dataevolution.RowRange{Bucket: s.id, Range: s.rowIDs, Files: files[:1]}
		s.setDeletionVector(dataevolution.DeletionVector{RowRange: rowRange, Rows: s.deleted})
	}
	return files, nil
}

// close deletes the files that finish has not returned.
func (s *fileSet) close(ctx context.Context) {
	_ = s.blobSources.Close() // The sources were only read.
	for _, series := range s.series {
		if series.out != nil {
			series.out.Abort()
		}
		s.deleteFiles(ctx, inBucket(s.id, series.finished))
	}
}

// writeRange writes some columns for rows that already have ids. It writes one normal file, whatever its size, since
// the file must line up with the other files of those rows. The function fill must add every one of the rows.
func (d *Draft) writeRange(
	ctx context.Context, id paimon.BucketID, rows dataevolution.Range, fields schema.Fields, purpose paimon.Purpose,
	bufferBytes int64, fill func(*fileSet) error,
) ([]paimon.BucketFile, error) {
	out := d.newFileSet(ctx, id, fields, purpose, bufferBytes)
	defer out.close(ctx)
	out.rowIDs = rows
	if err := fill(out); err != nil {
		return nil, err
	}
	if out.rows != rows.Len() {
		panic("a column file would not be aligned with its range")
	}
	files, err := out.finish()
	dataevolution.AssignRowIDs(files, rows.First)
	return inBucket(id, files), err
}
