package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"
)

const chunkBytes = 1 << 20

var utf8Mark = []byte("\xef\xbb\xbf")

// fileReader cuts one file into records.
type fileReader struct {
	file     *os.File
	framer   Framer
	position Position
	hash     xxhash.Digest
	// midLine is set if the last record that was read had no line break yet.
	midLine   bool
	lineBreak byte
	millis    int64

	records []Record
	starts  []int
}

func (r *fileReader) Close() error { return r.file.Close() }

func (r *fileReader) read(ctx context.Context, until *Position, handle func(*Batch) error) error {
	var input io.Reader = r.file
	if until != nil {
		input = io.LimitReader(input, until.Bytes)
	}
	if err := r.inspect(); err != nil {
		return err
	}
	var data []byte
	for atEnd := false; !atEnd; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(data) > recordBytesMax {
			return fmt.Errorf("%s: the record is longer than %d MiB; check for a missing line break or closing quote",
				r.position.Place(r.position.Offset), recordBytesMax>>20)
		}
		data = slices.Grow(data, max(chunkBytes, len(data)))
		n, err := io.ReadFull(input, data[len(data):cap(data)])
		if atEnd = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); err != nil && !atEnd {
			return err
		}
		data = data[:len(data)+n]
		used, nextLine := r.frame(data, atEnd)
		if used == 0 {
			continue
		}
		end, hash := r.after(data[:used], nextLine)
		err = handle(&Batch{Records: r.records, End: end, Before: func(i int) Position {
			before, _ := r.after(data[:r.starts[i]], r.records[i].Offset)
			return before
		}})
		if err != nil {
			return err
		}
		r.position, r.hash = end, hash
		data = data[:copy(data, data[used:])]
	}
	return nil
}

// inspect learns the file's line break, and refuses encodings that would be misread.
func (r *fileReader) inspect() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	head := make([]byte, min(info.Size(), 64<<10))
	if _, err := r.file.ReadAt(head, 0); err != nil {
		return err
	}
	if bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")) ||
		bytes.IndexByte(head[:min(2, len(head))], 0) >= 0 {
		return fmt.Errorf("%s is in UTF-16 or UTF-32; save it as UTF-8", r.position.Stream)
	}
	r.millis, r.lineBreak = info.ModTime().UnixMilli(), '\n'
	if !bytes.Contains(head, []byte("\n")) && bytes.Contains(head, []byte("\r")) {
		r.lineBreak = '\r'
	}
	return nil
}

// frame fills records with the whole ones in data, and returns their length and the next line's number. Empty lines
// are no records.
func (r *fileReader) frame(data []byte, atEnd bool) (used int, line int64) {
	r.records, r.starts, line = r.records[:0], r.starts[:0], r.position.Offset
	for used < len(data) {
		start := used
		if r.position.Bytes == 0 && used == 0 && bytes.HasPrefix(data, utf8Mark) {
			start = len(utf8Mark)
		}
		length := r.framer(data[start:], r.lineBreak)
		if length < 0 && !atEnd {
			break
		} else if length < 0 {
			length = len(data) - start
		}
		text := bytes.TrimSuffix(data[start:start+length], []byte("\r"))
		if len(text) > 0 {
			r.records = append(r.records, Record{Value: text, Offset: line, Millis: r.millis})
			r.starts = append(r.starts, used)
		}
		// The break that ends an already counted line is not a line.
		if !r.midLine {
			line += 1 + int64(bytes.Count(text, []byte{r.lineBreak}))
		}
		r.midLine, used = false, min(start+length+1, len(data))
	}
	return used, line
}

// after returns the position and the hash once more bytes have been consumed.
func (r *fileReader) after(consumed []byte, nextLine int64) (Position, xxhash.Digest) {
	position, hash := r.position, r.hash
	_, _ = hash.Write(consumed)
	position.Offset, position.Bytes, position.Hash = nextLine, position.Bytes+int64(len(consumed)), formatHash(&hash)
	return position, hash
}

func (r *fileReader) skipConsumed() error {
	p := r.position
	if p.Bytes == 0 {
		return nil
	}
	if _, err := io.CopyN(&r.hash, r.file, p.Bytes); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var around [2]byte
	n, _ := r.file.ReadAt(around[:], p.Bytes-1)
	r.midLine = !bytes.ContainsAny(around[:1], "\r\n")
	if formatHash(&r.hash) != p.Hash || (r.midLine && n == 2 && !bytes.ContainsAny(around[1:], "\r\n")) {
		return fmt.Errorf("%s has changed within the %d lines that the table has read; only appending is allowed: "+
			"restore those lines, put new data in a new file, or write to a new table", p.Stream, p.Offset-1)
	}
	return nil
}

func formatHash(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }
