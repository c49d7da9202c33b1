package lsm

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/paimon"
)

// A bucket's row files are swept once they are sweepFrom times their live rows, until they are sweepTo times.
const (
	sweepFrom, sweepTo = 2.5, 1.75
	// A file is appended to until it has fileBytesMin, and one part in fileShare of the bucket.
	fileBytesMin = 1 << 20
	fileShare    = 8
)

// ledger is what Pebble holds about a bucket beside its keys. It changes together with them.
type ledger struct {
	// Mark is the highest sequence number that has been applied.
	Mark int64
	// Files come oldest first.
	Files []rowFile
	// Swept is the key from which rows may still lie in doomed files, and Written the size of the last change.
	Swept   []byte
	Written int
}

// rowFile holds rows, one after the other. What lies beyond Bytes is left from a change that did not take effect.
type rowFile struct {
	ID, Bytes, LiveBytes int64
	// Doomed is set while its live rows are being moved out.
	Doomed bool
}

func (s *Store) readLedger(id paimon.BucketID) (ledger, error) {
	data, closer, err := s.db.Get(bucketKey(id, ledgerSection))
	if errors.Is(err, pebble.ErrNotFound) {
		return ledger{Mark: -1}, nil
	} else if err != nil {
		return ledger{}, err
	}
	defer closer.Close()
	return parseLedger(data)
}

func parseLedger(data []byte) (l ledger, err error) {
	if json.Unmarshal(data, &l) != nil {
		err = errDamaged
	}
	return l, err
}

func (l *ledger) file(id int64) *rowFile {
	// Most rows are young.
	for i := len(l.Files) - 1; i >= 0; i-- {
		if l.Files[i].ID == id {
			return &l.Files[i]
		}
	}
	return nil
}

func (l *ledger) sizes() (bytes, liveBytes int64) {
	for _, f := range l.Files {
		bytes += f.Bytes
		liveBytes += f.LiveBytes
	}
	return bytes, liveBytes
}

// appendable returns the file that takes more rows, or nil if a new one must.
func (l *ledger) appendable() *rowFile {
	_, live := l.sizes()
	if last := len(l.Files) - 1; last >= 0 && !l.Files[last].Doomed && l.Files[last].Bytes < max(fileBytesMin, live/fileShare) {
		return &l.Files[last]
	}
	return nil
}

// doom reports whether a sweep is under way. If there is too much garbage, it begins one with the emptiest files.
func (l *ledger) doom() bool {
	if slices.ContainsFunc(l.Files, func(f rowFile) bool { return f.Doomed }) {
		return true
	}
	bytes, live := l.sizes()
	l.Swept = nil
	if float64(bytes) <= sweepFrom*float64(live)+fileBytesMin {
		return false
	}
	emptier := func(a, b rowFile) int {
		return cmp.Compare(float64(a.LiveBytes)/float64(a.Bytes), float64(b.LiveBytes)/float64(b.Bytes))
	}
	for _, f := range slices.SortedFunc(slices.Values(l.Files), emptier) {
		if float64(bytes) > sweepTo*float64(live) {
			l.file(f.ID).Doomed, bytes = true, bytes-f.Bytes+f.LiveBytes
		}
	}
	return true
}

// bury removes the files that have no live row, and returns them.
func (l *ledger) bury() (dead []int64) {
	l.Files = slices.DeleteFunc(l.Files, func(f rowFile) bool {
		if f.LiveBytes == 0 {
			dead = append(dead, f.ID)
		}
		return f.LiveBytes == 0
	})
	return dead
}
