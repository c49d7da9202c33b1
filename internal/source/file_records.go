package source

import (
	"bytes"
	"context"
	"slices"
)

// This file is the part of lineReader that splits buffered text into records and delivers them. r.data holds the text
// that has not been consumed yet, and r.cursor is the position at its start. The reader always begins at the top of the
// file, but delivers only the records after the position r.from. r.resumed holds the positions at which the job's
// tables stopped in earlier runs. A record is the text of one row, usually one line. A position is a point in the file:
// a line number, a byte offset, and the hash of the text before that offset.

// recordSpan locates a record in lineReader.data.
type recordSpan struct {
	// The record's text is data[start:end], before Layout.Trim.
	start, end int
	// next is the offset after the record's line break.
	next int
	// nextLine is the number of the line that starts there.
	nextLine int64
}

// handleRecords delivers the complete records in data and removes them. An incomplete record stays in data, unless it
// already exceeds recordBytesMax.
func (r *lineReader) handleRecords(ctx context.Context) error {
	for {
		used, nextLine := r.frame()
		start := r.cursor
		if err := r.advance(used, nextLine); err != nil {
			return err
		}
		if err := r.deliverAmendments(start); err != nil {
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

// frame finds the complete records in data, and fills r.records and r.spans. It skips empty lines, and the header at
// the top of the file. It returns the number of bytes that it has used, and the number of the line after them.
func (r *lineReader) frame() (used int, line int64) {
	r.records = r.records[:0]
	r.spans = r.spans[:0]
	line = r.cursor.Offset
	if r.cursor.Bytes == 0 {
		used = r.layout.HeadBytes
		line += r.countLines(bytes.TrimPrefix(r.data[:used], utf8BOM))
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
			r.spans = append(r.spans, recordSpan{used, used + len(text), next, nextLine})
		}
		used = next
		line = nextLine
	}
	return used, line
}

// recordLength returns the length of the first record in text, without its line break, or -1 if the record is
// incomplete. At the end of a file that nobody is still writing, the last record needs no line break.
func (r *lineReader) recordLength(text []byte) int {
	bounded := text[:min(len(text), recordBytesMax+1)]
	switch length := r.layout.Frame(bounded, r.lineBreak); {
	case length >= 0:
		return length
	case len(bounded) > recordBytesMax:
		// A quote or a bracket was never closed. Ending the record at the first line break makes only that line a bad
		// record, and keeps the lines after it readable.
		return bytes.IndexByte(bounded, r.lineBreak)
	case !r.atEnd, r.isGrowing():
		return -1
	}
	return len(bytes.TrimSuffix(text, []byte{r.lineBreak}))
}

// countLines counts the lines in text, including a last line that has no line break.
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

// advance moves the cursor over the first length bytes of data. When it passes r.from, it compares the hash of the text
// so far with r.from.Hash. Source.Resolve made the same check before reading began, but the file may have changed
// since.
func (r *lineReader) advance(length int, nextLine int64) error {
	if ahead := r.from.Bytes - r.cursor.Bytes; ahead > 0 && ahead <= int64(length) {
		if r.cursor.after(r.data[:ahead], 0).Hash != r.from.Hash {
			return linesChangedError(r.from)
		}
	}
	r.cursor = r.cursor.after(r.data[:length], nextLine)
	return nil
}

// deliverAmendments corrects the records that an earlier run read when they were only partly written. That run's
// position now lies inside a record. Each such record is delivered again, complete, in a batch of its own. start is the
// position at the start of data.
func (r *lineReader) deliverAmendments(start cursor) error {
	for _, cut := range r.resumed {
		at := cut.Bytes - start.Bytes
		i := slices.IndexFunc(r.spans, func(s recordSpan) bool { return int64(s.start) < at && at < int64(s.end) })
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

// deliver delivers, as one batch, the records in r.records that start at or after r.from. start is the position at the
// start of data.
func (r *lineReader) deliver(start cursor) error {
	if r.cursor.Bytes <= max(r.from.Bytes, start.Bytes) {
		return nil
	}
	records := r.records
	spans := r.spans
	for len(spans) > 0 && start.Bytes+int64(spans[0].start) < r.from.Bytes {
		records = records[1:]
		spans = spans[1:]
	}
	return r.handle(&Batch{Records: records, End: r.cursor.Position, Before: func(i int) Position {
		return start.after(r.data[:spans[i].start], records[i].Offset).Position
	}})
}

// skipOverlong discards the line at the start of data, which exceeds recordBytesMax. It delivers a record with an empty
// Value in its place, so that the job treats the line as a bad record.
func (r *lineReader) skipOverlong(ctx context.Context) error {
	start := r.cursor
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
	r.spans = []recordSpan{{}}
	return r.deliver(start)
}
