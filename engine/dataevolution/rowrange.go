package dataevolution

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"merger/internal/paimon"
)

// RowRange is a row range: some consecutive rows, and all files that hold columns of those rows. An update adds a file
// with only the changed columns. Dedicated files hold BLOB or VECTOR columns, and all other files are normal files.
type RowRange struct {
	Bucket paimon.BucketID
	Range
	// Files lists the normal files, newest first. Each has all rows of the row range.
	Files []*paimon.DataFile
	// Dedicated lists the files of BLOB and VECTOR columns, by their first rows. Each may have only some of the rows.
	Dedicated []*paimon.DataFile
	// DeletedRows is the number of rows that the deletion vector marks as deleted.
	DeletedRows int64
}

// Anchor returns the oldest normal file. The row range's deletion vector is stored under that file's name.
func (r *RowRange) Anchor() *paimon.DataFile { return r.Files[len(r.Files)-1] }

// Version returns the id of the last snapshot that wrote a normal file of the row range.
func (r *RowRange) Version() int64 { return r.Files[0].MaxSequence }

// Bytes returns the size of the normal files.
func (r *RowRange) Bytes() int64 { return totalBytes(r.Files) }

func (r *RowRange) hasRowIDs() bool { return r.Files[0].FirstRowID != nil }

func totalBytes(files []*paimon.DataFile) (bytes int64) {
	for _, file := range files {
		bytes += file.Size
	}
	return bytes
}

func isDedicated(file *paimon.DataFile) bool { return file.FileKind() != paimon.InNormalFile }

func isVectorFile(file *paimon.DataFile) bool { return file.FileKind() == paimon.InVectorFile }

// RowRanges returns a bucket's row ranges, in the order of their rows. It fails if two normal files overlap without
// having the same rows, or if a dedicated file does not lie within one row range.
func RowRanges(bucket *paimon.Bucket) ([]*RowRange, error) {
	files := slices.Clone(bucket.Files)
	slices.SortStableFunc(files, compareFiles)
	deletedRows := bucket.DeletedRowCounts()
	var rowRanges []*RowRange
	var last *RowRange
	for _, file := range files {
		rows := RangeOf(file)
		switch {
		case isDedicated(file) && last != nil && last.covers(rows):
			last.Dedicated = append(last.Dedicated, file)
			continue
		case isDedicated(file):
			return nil, fmt.Errorf("the file %s, of the rows %s, lies within no row range", file.Name, rows)
		case file.FirstRowID == nil || last == nil || rows.First >= last.End:
			last = &RowRange{Bucket: bucket.ID, Range: rows}
			rowRanges = append(rowRanges, last)
		case rows != last.Range:
			return nil, fmt.Errorf("the file %s, of the rows %s, overlaps the range %s", file.Name, rows, last.Range)
		}
		last.Files = append(last.Files, file)
		last.DeletedRows = deletedRows[file.Name] // The last file is the anchor.
	}
	return rowRanges, nil
}

// compareFiles orders files by first row id, then normal files before dedicated files, then newest first. Files without
// row ids come last, oldest first.
func compareFiles(a, b *paimon.DataFile) int {
	if a.FirstRowID == nil || b.FirstRowID == nil {
		return cmp.Or(falseFirst(a.FirstRowID == nil, b.FirstRowID == nil), cmp.Compare(a.MinSequence, b.MinSequence))
	}
	return cmp.Or(
		cmp.Compare(*a.FirstRowID, *b.FirstRowID),
		falseFirst(isDedicated(a), isDedicated(b)),
		cmp.Compare(b.MaxSequence, a.MaxSequence),
		strings.Compare(b.Name, a.Name),
	)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// Shard divides row ranges into count consecutive shards of about equally many rows, and returns the shard with the
// given index, counting from 0. A row range belongs to the shard in which its middle row falls.
func Shard(rowRanges []*RowRange, index, count int) (shard []*RowRange) {
	totalRows := max(Task(rowRanges).Rows(), 1)
	var rowsBefore int64
	for _, rowRange := range rowRanges {
		middle := rowsBefore + rowRange.Len()/2
		if middle*int64(count)/totalRows == int64(index) {
			shard = append(shard, rowRange)
		}
		rowsBefore += rowRange.Len()
	}
	return shard
}

// AssignRowIDs gives consecutive row ids to the files of one write, from firstRowID on, and so changes the files. The
// same rows lie in several series of files, each of which is numbered by itself: the normal files, the vector files,
// and the blob files of each BLOB column.
func AssignRowIDs(files []*paimon.DataFile, firstRowID int64) {
	type series struct {
		kind       paimon.FileKind
		blobColumn string
	}
	rowsSoFar := map[series]int64{}
	for _, file := range files {
		key := series{kind: file.FileKind()}
		if key.kind == paimon.InBlobFile {
			key.blobColumn = (*file.WriteColumns)[0]
		}
		file.FirstRowID = new(firstRowID + rowsSoFar[key])
		rowsSoFar[key] += file.Rows
	}
}

// bucketLayout holds the row ranges of one bucket, and finds them by row id or by file name.
type bucketLayout struct {
	// rowRanges are in the order of their rows.
	rowRanges []*RowRange
	// byFileName maps the name of each normal file to the file's row range.
	byFileName map[string]*RowRange
}

// covering returns the row ranges that overlap some rows. It returns nil if any of the rows lies in no row range.
func (l *bucketLayout) covering(rows Range) []*RowRange {
	first := sort.Search(len(l.rowRanges), func(i int) bool { return l.rowRanges[i].End > rows.First })
	coveredEnd := rows.First
	for i := first; i < len(l.rowRanges) && l.rowRanges[i].First <= coveredEnd; i++ {
		coveredEnd = l.rowRanges[i].End
		if coveredEnd >= rows.End {
			return l.rowRanges[first : i+1]
		}
	}
	return nil
}

// fits reports whether a file with row ids can be added to the bucket. A normal file must have exactly the rows of one
// row range, and a dedicated file must lie within one row range.
func (l *bucketLayout) fits(file *paimon.DataFile) bool {
	rowRanges := l.covering(RangeOf(file))
	return len(rowRanges) == 1 && (isDedicated(file) || rowRanges[0].Range == RangeOf(file))
}

// layoutCache computes the layout of a bucket when it is first needed.
type layoutCache struct {
	getBucket func(paimon.BucketID) *paimon.Bucket
	layouts   map[paimon.BucketID]*bucketLayout
}

func newLayoutCache(getBucket func(paimon.BucketID) *paimon.Bucket) layoutCache {
	return layoutCache{getBucket: getBucket, layouts: map[paimon.BucketID]*bucketLayout{}}
}

func (c layoutCache) get(id paimon.BucketID) (*bucketLayout, error) {
	if layout := c.layouts[id]; layout != nil {
		return layout, nil
	}
	rowRanges, err := RowRanges(c.getBucket(id))
	if err != nil {
		return nil, err
	}
	layout := &bucketLayout{rowRanges: rowRanges, byFileName: map[string]*RowRange{}}
	for _, rowRange := range rowRanges {
		for _, file := range rowRange.Files {
			layout.byFileName[file.Name] = rowRange
		}
	}
	c.layouts[id] = layout
	return layout, nil
}
