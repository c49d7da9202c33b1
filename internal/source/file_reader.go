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

const (
	chunkBytes = 1 << 20
	// writerPatience is how long an unfinished last line waits for its writer to close the file.
	writerPatience = time.Second
)

// Framer returns the offset of the line break that ends the first record of data, or -1 if data holds none.
type Framer func(data []byte, lineBreak byte) int

// Layout is how the records of one text file lie in it.
type Layout struct {
	Frame Framer
	// Trim, if set, takes from a record's text what only parts it from other records.
	Trim func(text []byte) []byte
	// Ending, if set, is what a whole file ends in, white space aside.
	Ending string
	// HeadBytes is the length of what comes before the records, and Titles holds the text that is passed over there.
	HeadBytes int
	Titles    []string
	// RowLikeEnd is the end of the first title that is a row in a file without the header, or 0 if there is none.
	// HeaderStart is the offset of the header.
	RowLikeEnd, HeaderStart int
	// Header goes into each Record.
	Header string
}

// LayoutFinder tells a file's layout from its first lines. Its errors start with the line, as in "line 2: ".
type LayoutFinder func(start []byte, lineBreak byte) (Layout, error)

// cursor is a position, and the hash with which to go on from it.
type cursor struct {
	Position
	hash xxhash.Digest
}

func (c cursor) after(consumed []byte, nextLine int64) cursor {
	_, _ = c.hash.Write(consumed)
	c.Offset = nextLine
	c.Bytes += int64(len(consumed))
	c.Hash = formatHash(&c.hash)
	return c
}

// span says where a record lies in the buffer: its text is from start to end, and the next record begins at next.
type span struct {
	start, end, next int
	nextLine         int64
}

// lineReader cuts one text file into records. It always starts at the top, since that is where the layout is told, and
// since only framing shows whether a position lies inside a record. It hands on what follows the position from.
type lineReader struct {
	findLayout LayoutFinder
	log        *zap.Logger
	from       Position
	// until, unless it is nil, is where the reader ends.
	until   *Position
	resumed []Position
	handle  func(*Batch) error

	file      *textFile
	input     io.Reader
	layout    Layout
	lineBreak byte

	// data is the text from the cursor on, as far as it has been read.
	at   cursor
	data []byte
	// atEnd is set once the file has no more, and growing if its writer has not finished the last record.
	atEnd, growing bool
	// hasEnding is set if the text so far ends in the layout's Ending.
	hasEnding bool

	records []Record
	spans   []span
}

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
	r.at = cursor{Position: r.from, hash: *xxhash.New()}
	r.at.Offset = 1
	r.at.Bytes = 0
	r.data = make([]byte, 0, r.firstChunkBytes())
	if err := r.fill(ctx); err != nil {
		return err
	}
	if err := r.inspect(); err != nil {
		return err
	}
	for {
		// The position must stay short of the end, so that every run meets the fault.
		if r.atEnd && r.until == nil && !r.hasEnding && !r.isGrowing() {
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
			zap.String("at", r.at.Place(r.at.Offset)))
	}
	return nil
}

// firstChunkBytes spares a small file a large buffer. It leaves room to meet the file's end.
func (r *lineReader) firstChunkBytes() int {
	if r.file.archive != nil {
		return chunkBytes
	}
	const utf16GrowthMax = 2
	return int(min(chunkBytes, utf16GrowthMax*r.file.info.Size()+1))
}

// fill reads more text into data.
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

// inspect learns the file's line break and its layout from the first chunk.
func (r *lineReader) inspect() (err error) {
	if bytes.IndexByte(r.data[:min(2, len(r.data))], 0) >= 0 {
		return fmt.Errorf("%s seems to be UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8", r.from.Stream)
	}
	r.lineBreak = '\n'
	head := r.data[:min(len(r.data), 64<<10)]
	if !bytes.Contains(head, []byte("\n")) && bytes.Contains(head, []byte("\r")) {
		r.lineBreak = '\r'
	}
	start := bytes.TrimPrefix(r.data, utf8Mark)
	markBytes := len(r.data) - len(start)
	if wholeLines := bytes.LastIndexByte(start, r.lineBreak) + 1; wholeLines < len(start) {
		if !r.atEnd || r.isGrowing() {
			start = start[:wholeLines]
		}
	}
	r.layout, err = r.findLayout(start, r.lineBreak)
	if err != nil {
		return fmt.Errorf("%s, %w", r.from.Stream, err)
	}
	if r.hasTakenATitle(markBytes) {
		return fmt.Errorf("%s now has a header below lines that the table has read as rows, and they turn out to be "+
			"titles, such as %q; DELETE those rows, and move the header with the lines below it to a new file",
			r.from.Stream, r.layout.Titles[0])
	}
	r.layout.HeadBytes += markBytes
	r.hasEnding = bytes.HasSuffix(bytes.TrimSpace(r.data), []byte(r.layout.Ending))
	if r.layout.Titles != nil && r.from.Bytes == 0 {
		r.log.Info("passed over the text above a file's header",
			zap.String("path", r.from.Path), zap.Strings("lines", r.layout.Titles))
	}
	return nil
}

// hasTakenATitle reports whether a table has read a title as a row, since the header had yet to be written.
func (r *lineReader) hasTakenATitle(markBytes int) bool {
	return r.layout.RowLikeEnd > 0 && slices.ContainsFunc(r.resumed, func(p Position) bool {
		read := p.Bytes - int64(markBytes)
		return int64(r.layout.RowLikeEnd) <= read && read <= int64(r.layout.HeaderStart)
	})
}

// isGrowing reports whether a file that has been read to its end has grown since, or is still open for writing.
func (r *lineReader) isGrowing() bool {
	if r.growing || r.until != nil {
		return r.growing
	}
	const pause = 20 * time.Millisecond
	for waited := time.Duration(0); isOpenForWriting(r.file.file); waited += pause {
		if waited >= writerPatience {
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

// handleRecords hands on the whole records in data, and leaves the rest there.
func (r *lineReader) handleRecords(ctx context.Context) error {
	for {
		used, nextLine := r.frame()
		start := r.at
		if err := r.advance(used, nextLine); err != nil {
			return err
		}
		if err := r.amend(start); err != nil {
			return err
		}
		if err := r.deliver(start); err != nil {
			return err
		}
		r.data = r.data[:copy(r.data, r.data[used:])]
		if len(r.data) <= recordBytesMax {
			return nil
		}
		if err := r.skipOverlong(ctx); err != nil {
			return err
		}
	}
}

// frame fills records and spans from data, and returns their length and the next line's number. Empty lines are no
// records.
func (r *lineReader) frame() (used int, line int64) {
	r.records = r.records[:0]
	r.spans = r.spans[:0]
	line = r.at.Offset
	if r.at.Bytes == 0 {
		used = r.layout.HeadBytes
		line += r.countLines(bytes.TrimPrefix(r.data[:used], utf8Mark))
	}
	millis := r.file.info.ModTime().UnixMilli()
	for used < len(r.data) {
		length := r.recordLength(r.data[used:])
		if length < 0 {
			break
		}
		next := min(used+length+1, len(r.data))
		nextLine := line + r.countLines(r.data[used:next])
		text := bytes.TrimSuffix(r.data[used:used+length], []byte("\r"))
		if value := r.trim(text); len(value) > 0 {
			r.records = append(r.records, Record{Value: value, Header: r.layout.Header, Offset: line, Millis: millis})
			r.spans = append(r.spans, span{used, used + len(text), next, nextLine})
		}
		used = next
		line = nextLine
	}
	return used, line
}

// recordLength returns that of the first record of some text, without its line break, or -1 if it is not all there.
func (r *lineReader) recordLength(text []byte) int {
	bounded := text[:min(len(text), recordBytesMax+1)]
	switch length := r.layout.Frame(bounded, r.lineBreak); {
	case length >= 0:
		return length
	case len(bounded) > recordBytesMax:
		// A quote or a bracket is never closed. That makes its line a bad record, and spares the lines after it.
		return bytes.IndexByte(bounded, r.lineBreak)
	case !r.atEnd, r.isGrowing():
		return -1
	}
	return len(bytes.TrimSuffix(text, []byte{r.lineBreak}))
}

// countLines also counts a last line that has no break yet.
func (r *lineReader) countLines(text []byte) int64 {
	if len(text) == 0 {
		return 0
	}
	return 1 + int64(bytes.Count(text[:len(text)-1], []byte{r.lineBreak}))
}

func (r *lineReader) trim(text []byte) []byte {
	if r.layout.Trim == nil {
		return text
	}
	return r.layout.Trim(text)
}

// advance moves the cursor over some of data. On passing the position from, it checks that this is still the same file.
func (r *lineReader) advance(length int, nextLine int64) error {
	if ahead := r.from.Bytes - r.at.Bytes; ahead > 0 && ahead <= int64(length) {
		if r.at.after(r.data[:ahead], 0).Hash != r.from.Hash {
			return errLinesChanged(r.from)
		}
	}
	r.at = r.at.after(r.data[:length], nextLine)
	return nil
}

// amend hands on each framed record of which a table has read only the start, when that was all that the file had.
func (r *lineReader) amend(start cursor) error {
	for _, cut := range r.resumed {
		at := cut.Bytes - start.Bytes
		i := slices.IndexFunc(r.spans, func(s span) bool { return int64(s.start) < at && at < int64(s.end) })
		if i < 0 {
			continue
		}
		s := r.spans[i]
		err := r.handle(&Batch{
			Records: r.records[i : i+1],
			End:     start.after(r.data[:s.next], s.nextLine).Position,
			Before:  func(int) Position { return cut },
			Amends:  &Amendment{Cut: cut, Read: r.trim(r.data[s.start:at])},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deliver hands on the framed records that start at the position from, or after it.
func (r *lineReader) deliver(start cursor) error {
	if r.at.Bytes <= max(r.from.Bytes, start.Bytes) {
		return nil
	}
	records := r.records
	spans := r.spans
	for len(spans) > 0 && start.Bytes+int64(spans[0].start) < r.from.Bytes {
		records = records[1:]
		spans = spans[1:]
	}
	return r.handle(&Batch{Records: records, End: r.at.Position, Before: func(i int) Position {
		return start.after(r.data[:spans[i].start], records[i].Offset).Position
	}})
}

// skipOverlong passes over the line with which data starts, and hands it on as a record without a value.
func (r *lineReader) skipOverlong(ctx context.Context) error {
	start := r.at
	for {
		end := bytes.IndexByte(r.data, r.lineBreak)
		length := end + 1
		if end < 0 {
			length = len(r.data)
		}
		if err := r.advance(length, start.Offset+1); err != nil {
			return err
		}
		r.data = r.data[:copy(r.data, r.data[length:])]
		if end >= 0 || r.atEnd {
			break
		}
		if err := r.fill(ctx); err != nil {
			return err
		}
	}
	r.records = []Record{{Header: r.layout.Header, Offset: start.Offset, Millis: r.file.info.ModTime().UnixMilli()}}
	r.spans = []span{{}}
	return r.deliver(start)
}
