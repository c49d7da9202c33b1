package datafile

import (
	"encoding/binary"

	"merger/internal/value"
)

// A leaf collects the values of one Parquet column, and encodes them page by page. Its open page is the page that has
// not been encoded yet. The column's pages in one row group form a column chunk. A dictionary-encoded page stores each
// value as an index into the chunk's dictionary of distinct values.

const (
	dictionaryBytesMax = 256 << 10
	// numberSpan limits the range of the integers in a dictionary: the highest minus the lowest must be less than
	// numberSpan. Columns of counts, status codes and days usually fit.
	numberSpan = 1 << 11
)

// dictionary is the dictionary of one column chunk of strings or integers. Once a page has too many new values, the
// leaf gives up on dictionary encoding for the rest of the file.
type dictionary struct {
	// indexes maps each string to its index.
	indexes map[string]int32
	// slots is a hash table for integers. The slot n % numberSpan holds the index of n plus one, or 0 if n is new.
	// There are no collisions, because all integers lie within numberSpan of each other.
	slots *[numberSpan]int16
	// entries holds the distinct values in PLAIN encoding.
	entries []byte
	// count is the number of entries that the finished pages use.
	count int
	// bounds holds the minimum and the maximum of all entries.
	bounds Bounds
	// pageBounds holds a lower and an upper bound for the values of the page that was encoded last.
	pageBounds Bounds
	givenUp    bool
}

// tryDictionary fills e.indexes with the dictionary index of each value in the open page. It returns false if the page
// is not to be dictionary-encoded.
func (l *leaf) tryDictionary(e *pageEncoder, nonNullCount int) bool {
	d := &l.dictionary
	hasSuitableType := l.form == asBytes || l.typ.Kind.IsInteger()
	if d.givenUp || nonNullCount == 0 || !hasSuitableType {
		return false
	}
	sizeBefore := len(d.entries)
	e.indexes = e.indexes[:0]
	var count int
	if l.form == asBytes {
		count, d.givenUp = l.indexTexts(e, nonNullCount)
	} else {
		count, d.givenUp = l.indexNumbers(e)
	}
	if d.givenUp {
		// Drop only the entries that this page has added. The earlier pages of the chunk still need theirs.
		d.entries = d.entries[:sizeBefore]
		d.indexes = nil
		d.slots = nil
		return false
	}
	d.count = count
	return true
}

// indexTexts does the work of tryDictionary for strings, and returns the new number of entries.
func (l *leaf) indexTexts(e *pageEncoder, nonNullCount int) (count int, givenUp bool) {
	d := &l.dictionary
	if d.indexes == nil {
		d.indexes = map[string]int32{}
	}
	// If this many new strings arrive with almost no repeats among them, the rest of the page is not worth trying.
	const trialEntries = 1024
	finished := l.eachText(func(s string) bool {
		index, isKnown := d.indexes[s]
		if !isKnown {
			index = int32(len(d.indexes))
			added := int(index) - d.count
			isHalfNew := 2*added >= nonNullCount
			isFull := len(d.entries)+len(s) > dictionaryBytesMax
			failsTrial := added == trialEntries && len(e.indexes) < trialEntries+trialEntries/16
			if isHalfNew || isFull || failsTrial {
				return false
			}
			entry := value.Text(s).Clone()
			d.indexes[entry.S] = index
			d.entries = binary.LittleEndian.AppendUint32(d.entries, uint32(len(s)))
			d.entries = append(d.entries, s...)
			d.bounds.Include(l.typ, entry)
		}
		e.indexes = append(e.indexes, index)
		return true
	})
	// The dictionary's bounds may be wider than the page's. That is allowed, and saves comparing every string.
	d.pageBounds = d.bounds
	return len(d.indexes), !finished
}

// indexNumbers does the work of tryDictionary for integers, and returns the new number of entries.
func (l *leaf) indexNumbers(e *pageEncoder) (count int, givenUp bool) {
	d := &l.dictionary
	page := l.computePageBounds()
	all := d.bounds
	all.merge(l.typ, page)
	if uint64(all.Max.N-all.Min.N) >= numberSpan {
		return 0, true
	}
	if d.slots == nil {
		d.slots = new([numberSpan]int16)
	}
	count = d.count
	d.bounds = all
	d.pageBounds = page
	for _, n := range l.numbers {
		slot := &d.slots[n&(numberSpan-1)]
		if *slot == 0 {
			count++
			*slot = int16(count)
			d.entries = appendPlain(d.entries, l.form, l.typ, value.Int(n))
		}
		e.indexes = append(e.indexes, int32(*slot-1))
	}
	isHalfNew := 2*(count-d.count) >= len(l.numbers)
	return count, isHalfNew
}
