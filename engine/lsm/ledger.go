package lsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"

	"merger/internal/value"
)

// Row files hold those rows of a bucket that are too long to keep in Pebble, which then has only pointers to them. A
// change is one atomic write to a bucket's rows.
//
// Row files are append-only, so a replaced row stays behind as garbage. Garbage collection marks a bucket's emptiest
// files. The following changes of the bucket each copy some live rows out of the marked files, until those are empty.
const (
	// Garbage collection starts when a bucket's files are this many times the size of its live rows.
	collectFromRatio = 2.5
	// It marks enough files to bring the ratio down to this.
	collectToRatio = 1.75
)

// Rows are appended to a bucket's newest file until the file's size reaches both rowFileBytesMin and the bucket's live
// bytes divided by rowFilesPerBucket.
const (
	rowFileBytesMin   = 1 << 20
	rowFilesPerBucket = 8
)

// ledger describes a bucket and its row files. It is stored in Pebble, atomically with each change of the bucket.
type ledger struct {
	// AppliedSequence is the highest sequence number, which Paimon gives to each version of a row, that has been
	// applied to the bucket, or -1.
	AppliedSequence int64
	// Files lists the bucket's row files, oldest first.
	Files []rowFile
	// CollectFrom is the key at which garbage collection goes on. No lower key points into a marked file.
	CollectFrom []byte
	// KeysWritten is the number of keys that the last change wrote.
	KeysWritten int
	// KeysAdded is the number of keys that changes have added, minus the number that they have removed.
	KeysAdded int64
}

// rowFile describes a file that holds rows, one after the other.
type rowFile struct {
	ID int64
	// Bytes is the length of the file's valid part. Any further bytes are left from a change that was never applied.
	Bytes int64
	// LiveBytes is the size of the rows that keys still point to.
	LiveBytes int64
	// Marked is set while garbage collection moves the live rows out of the file.
	Marked bool
}

func (s *State) readLedger(bucket value.BucketID) (ledger, error) {
	data, err := s.db.get(s.bucketKey(bucket, ledgerSection))
	if data == nil || err != nil {
		return ledger{AppliedSequence: -1}, err
	}
	return parseLedger(data)
}

func parseLedger(data []byte) (ledger, error) {
	var parsed ledger
	if json.Unmarshal(data, &parsed) != nil {
		return ledger{}, errDamaged
	}
	return parsed, nil
}

// rowFiles lists the row files of all buckets of the state's table. It seeks from ledger to ledger, and reads no rows.
func (s *State) rowFiles() ([]rowFile, error) {
	entries, err := s.db.newIterator(s.spaceKeys(bucketsSpace))
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	var files []rowFile
	for entries.First(); entries.Valid(); entries.Next() {
		bucketPrefix := entries.Key()[:s.sectionOffset(entries.Key())]
		ledgerKey := append(slices.Clone(bucketPrefix), ledgerSection)
		entries.SeekGE(ledgerKey)
		if !entries.Valid() || !bytes.Equal(entries.Key(), ledgerKey) {
			return nil, cmp.Or(entries.Error(), errDamaged)
		}
		bucketLedger, err := parseLedger(entries.Value())
		if err != nil {
			return nil, err
		}
		files = append(files, bucketLedger.Files...)
	}
	return files, entries.Error()
}

// sectionOffset returns the index of the section byte in a key that starts with a bucketKey. That byte says whether the
// key is that of a row or of the ledger.
func (s *State) sectionOffset(key []byte) int {
	_, afterPartition := value.CutSized(key[len(s.prefix)+1:])
	_, bucketNumberBytes := binary.Uvarint(afterPartition)
	return len(key) - len(afterPartition) + bucketNumberBytes
}

// file returns the row file that has an id, or nil.
func (l *ledger) file(id int64) *rowFile {
	// Most rows are in the newest files.
	for i := len(l.Files) - 1; i >= 0; i-- {
		if l.Files[i].ID == id {
			return &l.Files[i]
		}
	}
	return nil
}

func (l *ledger) sizes() (totalBytes, liveBytes int64) {
	for _, file := range l.Files {
		totalBytes += file.Bytes
		liveBytes += file.LiveBytes
	}
	return totalBytes, liveBytes
}

// appendableFile returns the file that takes more rows, or nil if a new file must be started.
func (l *ledger) appendableFile() *rowFile {
	if len(l.Files) == 0 {
		return nil
	}
	newest := &l.Files[len(l.Files)-1]
	_, liveBytes := l.sizes()
	if newest.Marked || newest.Bytes >= max(rowFileBytesMin, liveBytes/rowFilesPerBucket) {
		return nil
	}
	return newest
}

// isCollecting reports whether a garbage collection is under way.
func (l *ledger) isCollecting() bool {
	return slices.ContainsFunc(l.Files, func(file rowFile) bool { return file.Marked })
}

// startCollectionIfDue marks the emptiest files, if no collection is under way and the bucket has too much garbage.
func (l *ledger) startCollectionIfDue() {
	if l.isCollecting() {
		return
	}
	l.CollectFrom = nil
	totalBytes, liveBytes := l.sizes()
	if float64(totalBytes) <= collectFromRatio*float64(liveBytes)+rowFileBytesMin {
		return
	}
	emptiestFirst := func(a, b rowFile) int {
		return cmp.Compare(float64(a.LiveBytes)/float64(a.Bytes), float64(b.LiveBytes)/float64(b.Bytes))
	}
	for _, file := range slices.SortedFunc(slices.Values(l.Files), emptiestFirst) {
		if float64(totalBytes) <= collectToRatio*float64(liveBytes) {
			return
		}
		l.file(file.ID).Marked = true
		totalBytes -= file.Bytes - file.LiveBytes
	}
}

// takeEmptyFiles removes the files that have no live row from the ledger, and returns them.
func (l *ledger) takeEmptyFiles() (empty []rowFile) {
	var kept []rowFile
	for _, file := range l.Files {
		if file.LiveBytes == 0 {
			empty = append(empty, file)
		} else {
			kept = append(kept, file)
		}
	}
	l.Files = kept
	return empty
}
