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

type fileWriter interface {
	Add([]value.Value) error
	Size() int64
	Finish(paimon.Purpose) (*paimon.DataFile, error)
	Abort()
}

// series is the files, one after another, of those columns that share a home.
type series struct {
	home   paimon.Home
	fields schema.Fields
	// places are those of the columns in a row of the set.
	places []int
	values []value.Value
	// bytesMax ends a dedicated file.
	bytesMax int64
	// out is nil between files.
	out      fileWriter
	finished []*paimon.DataFile
}

// fileSet writes some columns of consecutive rows: at most one normal file, and the dedicated files beside it.
type fileSet struct {
	*Draft
	id          paimon.BucketID
	purpose     paimon.Purpose
	bufferBytes int64
	fields      schema.Fields
	// series starts with that of the normal file.
	series []*series
	// only is the open file if there is nothing to do but to write rows into it, as with most tables.
	only *paimon.BareWriter
	// descriptors are the places of the columns that take nothing else.
	descriptors []int
	sources     *paimon.BlobSources
	rows        int64
	masks       *roaring.Bitmap
	// numbered is the ids of the rows, unless they are new.
	numbered dataevolution.Range
}

// newFileSet returns one that must be closed.
func (d *Draft) newFileSet(ctx context.Context, id paimon.BucketID, fields schema.Fields, purpose paimon.Purpose, bufferBytes int64) *fileSet {
	s := &fileSet{Draft: d, id: id, purpose: purpose, bufferBytes: bufferBytes, fields: fields, sources: d.table.NewBlobSources(ctx), masks: roaring.New()}
	limits := [...]int64{paimon.InVectorFile: d.options.VectorColumnBytes, paimon.InBlobFile: d.options.BlobFileBytes}
	for place, f := range fields {
		home := paimon.HomeOf(d.table.Schema, f)
		at := slices.IndexFunc(s.series, func(other *series) bool { return other.home == home && home != paimon.InBlobFile })
		if at < 0 {
			at = len(s.series)
			s.series = append(s.series, &series{home: home, bytesMax: limits[home]})
		}
		s.series[at].fields, s.series[at].places = append(s.series[at].fields, f), append(s.series[at].places, place)
		if paimon.HoldsDescriptors(d.table.Schema, f) {
			s.descriptors = append(s.descriptors, place)
		}
	}
	slices.SortStableFunc(s.series, func(a, b *series) int { return int(a.home) - int(b.home) })
	if normal := s.series[0]; d.plan.IsPatched() && normal.home == paimon.InNormalFile {
		normal.fields = append(normal.fields, datafile.StateField)
	}
	return s
}

// add adds a row. In a column of blob files, value.Unchanged leaves the stored value.
func (s *fileSet) add(ctx context.Context, values []value.Value, h hidden) error {
	if s.only != nil && !h.masked {
		s.rows++
		return s.only.WriteValues(values)
	}
	return s.addToEach(ctx, values, h)
}

func (s *fileSet) addToEach(ctx context.Context, values []value.Value, h hidden) error {
	for _, place := range s.descriptors {
		if _, is := blobfile.ParseDescriptor(values[place].S); values[place].Valid && !is {
			return fmt.Errorf("the column %s is in 'blob-descriptor-field', and takes only descriptors; make one with sys.path_to_descriptor", s.fields[place].Name)
		}
	}
	if h.masked {
		s.masks.Add(uint32(s.rows))
	}
	s.rows++
	for _, each := range s.series {
		own := values
		if hasState := len(each.fields) > len(each.places); hasState || len(s.series) > 1 {
			each.values = each.values[:0]
			for _, place := range each.places {
				each.values = append(each.values, values[place])
			}
			if hasState {
				each.values = append(each.values, h.state)
			}
			own = each.values
		}
		if each.out == nil {
			if err := s.start(ctx, each); err != nil {
				return err
			}
		}
		err := each.out.Add(own)
		if err == nil && each.home != paimon.InNormalFile && each.out.Size() >= each.bytesMax {
			err = each.finish(s.purpose)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *fileSet) start(ctx context.Context, each *series) (err error) {
	var out fileWriter
	if each.home == paimon.InBlobFile {
		out, err = s.table.CreateBlobs(ctx, s.id, each.fields[0], s.sources)
	} else {
		withSidecar := s.options.Sidecars && each.home == paimon.InNormalFile && len(s.series) == 1
		var bare *paimon.BareWriter
		bare, err = s.table.CreateBare(ctx, s.id, each.fields, withSidecar, s.bufferBytes)
		out = bare
		if each.home == paimon.InNormalFile && len(s.series) == 1 && len(each.fields) == len(s.fields) && !withSidecar && s.descriptors == nil {
			s.only = bare
		}
	}
	if err == nil {
		each.out = out
	}
	return err
}

func (each *series) finish(purpose paimon.Purpose) error {
	if each.out == nil {
		return nil
	}
	f, err := each.out.Finish(purpose)
	if err == nil {
		each.finished = append(each.finished, f)
		each.out = nil
	}
	return err
}

// finish hands over the files, the normal one first, and masks the rows that were added as such. Numbering them is the caller's.
func (s *fileSet) finish() (files []*paimon.DataFile, err error) {
	for _, each := range s.series {
		if err := each.finish(s.purpose); err != nil {
			return nil, err
		}
		files = append(files, each.finished...)
	}
	s.series = nil
	if !s.masks.IsEmpty() {
		s.addMask(dataevolution.Mask{Group: &dataevolution.Group{Bucket: s.id, Range: s.numbered, Files: files[:1]}, Rows: s.masks})
	}
	return files, nil
}

// close deletes the files that have not been handed over.
func (s *fileSet) close(ctx context.Context) {
	_ = s.sources.Close() // They were only read.
	for _, each := range s.series {
		if each.out != nil {
			each.out.Abort()
		}
		s.discard(ctx, placed(s.id, each.finished))
	}
}

func placed(id paimon.BucketID, files []*paimon.DataFile) (all []paimon.Placed) {
	for _, f := range files {
		all = append(all, paimon.Placed{Bucket: id, DataFile: f})
	}
	return all
}

// writeRange writes some columns for a range, whatever its size. Fill must give it every row.
func (d *Draft) writeRange(ctx context.Context, id paimon.BucketID, rows dataevolution.Range, fields schema.Fields, purpose paimon.Purpose,
	bufferBytes int64, fill func(*fileSet) error,
) ([]paimon.Placed, error) {
	out := d.newFileSet(ctx, id, fields, purpose, bufferBytes)
	defer out.close(ctx)
	out.numbered = rows
	if err := fill(out); err != nil {
		return nil, err
	} else if out.rows != rows.Len() {
		panic("a column file would not be aligned with its range")
	}
	files, err := out.finish()
	dataevolution.Number(files, rows.First)
	return placed(id, files), err
}
