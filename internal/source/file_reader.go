package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
)

// This file reads a text file in chunks, and delivers its records (usually lines) in batches. A position is a point in
// the file: a line number, a byte offset, and the hash of the text before that offset. Each target table stores the
// position that it has reached, and the next run of the job resumes there.

const (
	// chunkBytes is how much of a file is read at a time, and so roughly the size of a batch.
	chunkBytes = 1 << 20
	// writerWaitMax is how long to wait for another process to close a file whose last line is unfinished.
	writerWaitMax = time.Second
)

// cursor is a position together with the state of its hash, so that the position can be advanced.
type cursor struct {
	Position
	hash xxhash.Digest
}

// after returns the cursor advanced over the consumed text. nextLine is the number of the line that follows that text.
func (c cursor) after(consumed []byte, nextLine int64) cursor {
	_, _ = c.hash.Write(consumed)
	c.Offset = nextLine
	c.Bytes += int64(len(consumed))
	c.Hash = formatHash(&c.hash)
	return c
}

// lineReader splits one text file into records, and delivers the records after a position to the function handle.
//
// It always reads from the start of the file, for two reasons. First, the file's layout (its header, and how its
// records are separated) comes from the first lines. Second, only splitting all of the text shows whether a stored
// position lies between two records or inside a record.
type lineReader struct {
	findLayout LayoutFinder
	log        *zap.Logger
	// from is the position after which records are delivered.
	from Position
	// until is the position at which to stop, or nil to read the whole file.
	until *Position
	// resumed holds the positions in this file that the job's tables have stored.
	resumed []Position
	handle  func(*Batch) error

	file *textFile
	// input is file, limited to the text before until.
	input     io.Reader
	layout    Layout
	lineBreak byte

	// cursor is the position at the start of data.
	cursor cursor
	// data is the text that has been read but not yet consumed.
	data []byte
	// atEnd is set once all of the input has been read into data.
	atEnd bool
	// growing is set if another process is found to be still writing the file.
	growing bool
	// hasEnding is set if the text read so far ends in layout.Ending, the text with which a complete file must end.
	hasEnding bool

	// records holds the complete records that the method frame has found in data.
	records []Record
	// spans locates each of those records.
	spans []recordSpan
}

// read reads the whole file, one chunk at a time.
func (r *lineReader) read(ctx context.Context) (err error) {
	if err := checkArchive(r.from.Path); err != nil {
		return err
	}
	r.file, err = openText(r.from.Path)
	if err != nil {
		return err
	}
	defer r.file.Close()
	r.input = r.file
	if r.until != nil {
		r.input = io.LimitReader(r.file, r.until.Bytes)
	}
	r.cursor = cursor{Position: r.from, hash: *xxhash.New()}
	r.cursor.Offset = 1
	r.cursor.Bytes = 0
	r.data = make([]byte, 0, r.firstChunkBytes())
	if err := r.fill(ctx); err != nil {
		return err
	}
	if err := r.inspect(); err != nil {
		return err
	}
	for {
		// A file that is one JSON array, for example, must end in "]". If it does not, fail before delivering the last
		// records. The stored position then stays short of the end, so every later run reports the truncated file too.
		lacksEnding := r.atEnd && r.until == nil && !r.hasEnding
		if lacksEnding && !r.isGrowing() {
			return fmt.Errorf("%s is cut short, since it does not end in %s; copy it again",
				r.from.Stream, r.layout.Ending)
		}
		if err := r.handleRecords(ctx); err != nil {
			return err
		}
		if r.atEnd {
			break
		}
		if err := r.fill(ctx); err != nil {
			return err
		}
	}
	if r.growing {
		r.log.Warn("the last record of a file is still being written, and is left for the next run",
			zap.String("at", r.cursor.Place(r.cursor.Offset)))
	}
	return nil
}

// firstChunkBytes returns the initial size of the buffer, which is small for a small file. The size exceeds the length
// of a small file's text, even after conversion from UTF-16, so that the first read already finds the end.
func (r *lineReader) firstChunkBytes() int {
	if r.file.archive != nil {
		return chunkBytes
	}
	const utf16GrowthMax = 2
	return int(min(chunkBytes, utf16GrowthMax*r.file.info.Size()+1))
}

// fill reads more text into data. It enlarges the buffer first if that is more than half full.
func (r *lineReader) fill(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(r.data) > cap(r.data)/2 {
		r.data = slices.Grow(r.data, max(chunkBytes, min(len(r.data), recordBytesMax-len(r.data))))
	}
	n, err := io.ReadFull(r.input, r.data[len(r.data):cap(r.data)])
	r.data = r.data[:len(r.data)+n]
	if text := bytes.TrimSpace(r.data); len(text) > 0 {
		r.hasEnding = bytes.HasSuffix(text, []byte(r.layout.Ending))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.atEnd = true
		return nil
	}
	return err
}

// isGrowing reports whether another process is still writing the file, and remembers a yes in r.growing. The answer is
// yes if the file has grown since it was read, or if it stays open for writing while isGrowing waits for writerWaitMax.
// Call it only once atEnd is set.
func (r *lineReader) isGrowing() bool {
	if r.growing || r.until != nil {
		return r.growing
	}
	const pause = 20 * time.Millisecond
	for waited := time.Duration(0); isOpenForWriting(r.file.file); waited += pause {
		if waited >= writerWaitMax {
			r.growing = true
			return true
		}
		time.Sleep(pause)
	}
	info, statErr := r.file.file.Stat()
	read, seekErr := r.file.file.Seek(0, io.SeekCurrent)
	r.growing = statErr == nil && seekErr == nil && info.Size() > read
	return r.growing
}
