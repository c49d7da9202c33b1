package datafile

import (
	"encoding/binary"

	"merger/internal/value"
)

const (
	dictionaryBytesMax = 256 << 10
	// numberSpan is how far apart the whole numbers of a dictionary may lie. Counts, codes and days are close enough.
	numberSpan = 1 << 11
)

// dictionary numbers the distinct values of a chunk, for as long as that pays.
type dictionary struct {
	indexes map[string]int32
	// slots holds each number's index plus one, at its low bits.
	slots *[numberSpan]int16
	// entries holds the values in PLAIN encoding, and count how many of them finished pages use.
	entries []byte
	count   int
	// bounds enclose the entries, and pageBounds the values of the page that was indexed last.
	bounds, pageBounds Bounds
	givenUp            bool
}

// index numbers the values of the open page, or gives up on the dictionary for the rest of the file.
func (l *leaf) index(e *pageEncoder, present int) bool {
	d := &l.dictionary
	if d.givenUp || present == 0 || (l.form != asBytes && !l.typ.Kind.IsInteger()) {
		return false
	}
	var count int
	kept := len(d.entries)
	e.indexes = e.indexes[:0]
	if l.form == asBytes {
		count, d.givenUp = l.indexTexts(e, present)
	} else {
		count, d.givenUp = l.indexNumbers(e)
	}
	if d.givenUp {
		d.entries = d.entries[:kept]
		d.indexes = nil
		d.slots = nil
	} else {
		d.count = count
	}
	return !d.givenUp
}

func (l *leaf) indexTexts(e *pageEncoder, present int) (count int, givenUp bool) {
	d := &l.dictionary
	if d.indexes == nil {
		d.indexes = map[string]int32{}
	}
	// Strings that have hardly repeated by then are not going to.
	const trial = 1024
	givenUp = !l.eachText(func(s string) bool {
		n, known := d.indexes[s]
		if !known {
			n = int32(len(d.indexes))
			if added := int(n) - d.count; 2*added >= present || len(d.entries)+len(s) > dictionaryBytesMax ||
				(added == trial && len(e.indexes) < trial+trial/16) {
				return false
			}
			entry := value.Text(s).Clone()
			d.indexes[entry.S] = n
			d.entries = append(binary.LittleEndian.AppendUint32(d.entries, uint32(len(s))), s...)
			d.bounds.Include(l.typ, entry)
		}
		e.indexes = append(e.indexes, n)
		return true
	})
	d.pageBounds = d.bounds
	return len(d.indexes), givenUp
}

func (l *leaf) indexNumbers(e *pageEncoder) (count int, givenUp bool) {
	d := &l.dictionary
	page := l.boundPage()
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
	return count, 2*(count-d.count) >= len(l.numbers)
}
