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

const batchRowsMax = 4096

// Rows is a file that has rows and a footer, in place of lines.
type Rows interface {
	// Rows returns their number in the whole file, and Missing the source's columns that it lacks.
	Rows() int64
	Missing() []string
	// AppendNext appends the next row as a record.
	AppendNext(dst []byte) ([]byte, error)
	Close() error
}

// Unpacker opens such a file from one of its rows on, counted from 0.
type Unpacker func(file storage.File, path string, firstRow int64) (Rows, error)

type sizedFile struct {
	*os.File
	size int64
}

func (f sizedFile) Size() int64 { return f.size }

// checkColumns refuses a column that none of the files has. It would be null throughout, and is most likely misspelt.
func (f *files) checkColumns(paths []string) error {
	if f.format.Unpack == nil {
		return nil
	}
	var missing []string
	var unreadable error
	for _, path := range paths {
		rows, _, err := f.openRows(path, 0)
		if err != nil {
			unreadable = err // Read reports it in its turn, unless it may be the file that has the column.
			continue
		}
		count := rows.Rows()
		lacks := rows.Missing()
		_ = rows.Close() // Nothing was written.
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

func (f *files) openRows(path string, firstRow int64) (Rows, fs.FileInfo, error) {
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

// rowFileHashes returns the hash of a whole file, and then that of its footer, which positions of format versions 1 and
// 2 have. Files that differ can share a footer.
func rowFileHashes(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	whole := xxhash.New()
	footer := xxhash.New()
	size, err := io.Copy(whole, file)
	var tail [8]byte // The footer's length, and a magic number.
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

// readRows reads a row file. Its positions have the file's hash, and a share of the bytes as large as that of the rows.
func (f *files) readRows(ctx context.Context, from Position, handle func(*Batch) error) error {
	rows, info, err := f.openRows(from.Path, from.Offset-1)
	if err != nil {
		return err
	}
	defer rows.Close()
	next := from.Offset
	end := rows.Rows() + 1
	if until := f.until[from.Stream]; until != nil {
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
		return f.errChanged(from)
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
		for ; next < end && len(records) < batchRowsMax && len(data) < chunkBytes; next++ {
			start := len(data)
			data, err = rows.AppendNext(data)
			if err != nil {
				return err
			}
			records = append(records, Record{Value: data[start:], Offset: next, Millis: info.ModTime().UnixMilli()})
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
