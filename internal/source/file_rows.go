package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"merger/internal/storage"
)

// This file reads row files. Each row is delivered as one record. A position says how far a table has read a file: its
// Offset is the number of the next row, counted from 1.

// batchRowsMax is the largest number of rows in one batch from a row file.
const batchRowsMax = 4096

// Rows is an open row file: a binary file, such as Parquet, that holds rows and a footer instead of lines.
type Rows interface {
	// Rows returns the number of rows in the whole file.
	Rows() int64
	// Missing returns the names of the source's columns that the file lacks.
	Missing() []string
	// AppendNext appends the next row to dst, encoded as the bytes of a Record.Value.
	AppendNext(dst []byte) ([]byte, error)
	Close() error
}

// Unpacker opens a row file for reading from the row with the index firstRow, counted from 0. On success, the Rows owns
// the file and closes it.
type Unpacker func(file storage.File, path string, firstRow int64) (Rows, error)

// sizedFile adapts an *os.File to storage.File.
type sizedFile struct {
	*os.File
	size int64
}

func (f sizedFile) Size() int64 { return f.size }

// checkColumns returns an error for a column that none of the row files has. Such a column would be null in every row,
// so its name is probably misspelt.
func (f *fileSource) checkColumns(paths []string) error {
	if f.format.Unpack == nil {
		return nil
	}
	// missing holds the columns that all non-empty files so far have lacked.
	var missing []string
	var unreadable error
	for _, path := range paths {
		rows, _, err := f.openRows(path, 0)
		if err != nil {
			// Source.Read reports this error later. It is returned here only if all readable files lack some column,
			// since this unreadable file may be the one that has the column.
			unreadable = err
			continue
		}
		count := rows.Rows()
		lacks := rows.Missing()
		_ = rows.Close() // The file was only read, so closing it cannot lose data.
		switch {
		case count == 0:
			continue
		case missing == nil:
			missing = lacks
		default:
			missing = slices.DeleteFunc(missing, func(name string) bool { return !slices.Contains(lacks, name) })
		}
		if len(missing) == 0 {
			return nil
		}
	}
	if missing == nil {
		return nil
	}
	if unreadable != nil {
		return unreadable
	}
	return fmt.Errorf("no file of %s has the column %s; correct its name, or remove it from the source",
		f.root, strings.Join(missing, ", "))
}

func (f *fileSource) openRows(path string, firstRow int64) (Rows, fs.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	rows, err := f.format.Unpack(sizedFile{file, info.Size()}, path, firstRow)
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return rows, info, nil
}

// rowFileHashes returns the two hashes that a position in a row file may have. The first covers the whole file, and is
// what positions store now. The second covers only the footer. Tables that early releases of merger wrote store the
// footer's hash, which is weaker because different files can have the same footer. The result is nil for a file that is
// too short to have a footer.
func rowFileHashes(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	whole := xxhash.New()
	footer := xxhash.New()
	size, err := io.Copy(whole, file)
	var tail [8]byte // A Parquet file ends in the footer's length and a magic number.
	if err != nil || size < int64(len(tail)) {
		return nil, err
	}
	if _, err := file.ReadAt(tail[:], size-int64(len(tail))); err != nil {
		return nil, err
	}
	footerBytes := min(size, int64(binary.LittleEndian.Uint32(tail[:]))+int64(len(tail)))
	if _, err := io.Copy(footer, io.NewSectionReader(file, size-footerBytes, footerBytes)); err != nil {
		return nil, err
	}
	return []string{formatHash(whole), formatHash(footer)}, nil
}

// readRows reads a row file from a position to its end. Each position in a row file has the hash of the whole file. The
// position's Bytes is the file's size multiplied by the fraction of the rows that have been read.
func (f *fileSource) readRows(ctx context.Context, from Position, handle func(*Batch) error) error {
	rows, info, err := f.openRows(from.Path, from.Offset-1)
	if err != nil {
		return err
	}
	defer rows.Close()
	next := from.Offset
	end := rows.Rows() + 1
	if until := f.rewindEnds[from.Stream]; until != nil {
		end = min(end, until.Offset)
	}
	if next >= end {
		return nil
	}
	hashes, err := rowFileHashes(from.Path)
	if err != nil {
		return err
	}
	if hashes == nil || (from.Bytes > 0 && !slices.Contains(hashes, from.Hash)) {
		return f.changedError(from)
	}
	if missing := rows.Missing(); missing != nil {
		f.log.Warn("a file lacks columns that others have, and they are null in its rows",
			zap.String("path", from.Path), zap.Strings("columns", missing))
	}
	before := func(row int64) Position {
		p := from
		p.Offset = row
		p.Bytes = int64(math.Ceil(float64(info.Size()) * float64(row-1) / float64(rows.Rows())))
		p.Hash = hashes[0]
		return p
	}
	var data []byte
	var records []Record
	for next < end {
		data = data[:0]
		records = records[:0]
		for next < end && len(records) < batchRowsMax && len(data) < chunkBytes {
			start := len(data)
			data, err = rows.AppendNext(data)
			if err != nil {
				return err
			}
			records = append(records, Record{Value: data[start:], Offset: next, Millis: info.ModTime().UnixMilli()})
			next++
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := handle(&Batch{
			Records: records,
			End:     before(next),
			Before:  func(i int) Position { return before(records[i].Offset) },
		})
		if err != nil {
			return err
		}
	}
	return nil
}
