package lsm

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// A change is one atomic write to the locally stored rows of a bucket. Each commit to a table makes one change for each
// bucket that it touches. Row files hold the rows that are too long to keep in Pebble, which then has only pointers to
// them. These files are append-only, so garbage collection marks those with the most replaced rows, and later changes
// move the live rows out. A bucket's ledger is an entry in Pebble that lists the bucket's row files.

// During a garbage collection, each change scans at least scanKeysMin keys, and scanKeysPerWrite keys for each key that
// the previous change wrote. So no commit takes much longer than the others, and garbage is removed faster than the
// writes create it.
const (
	scanKeysMin      = 1 << 14
	scanKeysPerWrite = 4
)

// bucketPass goes through a bucket's keys once, in order, and reads and writes rows as bytes.
//
// Usually the pass seeks from one requested key to the next. In two cases it scans the keys in between: to move rows
// out of the files that garbage collection has marked, and to copy every key if the update replaces the whole bucket.
type bucketPass struct {
	update
	bucket value.BucketID
	ledger ledger
	reader rowReader
	// writer is opened for the first row that goes to a row file.
	writer *rowWriter
	// createdFiles are the row files to delete if the change is discarded.
	createdFiles []rowFile
	// emptiedFiles are the row files to delete if the change is applied.
	emptiedFiles []rowFile

	// stored iterates over the bucket as it was before the change. The first seek opens it.
	stored *pebble.Iterator
	// key is the bucket's prefix in Pebble, which is prefixBytes long, followed by the last requested key.
	key         []byte
	prefixBytes int
	// entry is the value of key in Pebble, or nil.
	entry []byte
	// keyWritten is set if the change has replaced or deleted key.
	keyWritten  bool
	keysWritten int
	// newEntry is the memory in which the next entry is encoded.
	newEntry []byte

	// scanBudget is the number of keys that the pass may still scan.
	scanBudget int
	// scanning is set once the pass has reached the ledger's CollectFrom, the key at which the previous change stopped
	// scanning. It stays set until scanBudget is used up.
	scanning bool
}

func (s *State) newBucketPass(bucket value.BucketID) bucketPass {
	prefix := s.bucketKey(bucket, rowSection)
	return bucketPass{
		update:      s.newUpdate(),
		bucket:      bucket,
		reader:      rowReader{db: s.db},
		key:         prefix,
		prefixBytes: len(prefix),
	}
}

// begin reads the ledger and opens the iterator, unless it has done so before.
func (p *bucketPass) begin() (err error) {
	if p.stored != nil {
		return nil
	}
	p.ledger, err = p.state.readLedger(p.bucket)
	if err != nil {
		return err
	}
	p.ledger.startCollectionIfDue()
	if p.ledger.isCollecting() {
		p.scanBudget = max(scanKeysMin, scanKeysPerWrite*p.ledger.KeysWritten)
	}
	if p.replaces.Valid() {
		p.scanBudget = math.MaxInt
		p.ledger.CollectFrom = nil
	}
	p.stored, err = p.state.db.newIterator(pebble.KeyRange{
		Start: p.state.bucketKey(p.bucket, rowSection),
		End:   p.state.bucketKey(p.bucket, ledgerSection),
	})
	return err
}

// isAt reports whether key is the last requested key.
func (p *bucketPass) isAt(key []byte) bool {
	return p.stored != nil && bytes.Equal(p.key[p.prefixBytes:], key)
}

// seek moves the pass to a key, and loads the key's entry.
func (p *bucketPass) seek(key []byte) (err error) {
	if p.isAt(key) {
		return nil
	}
	if err := p.begin(); err != nil {
		return err
	}
	p.key = append(p.key[:p.prefixBytes], key...)
	if err := p.scanTo(p.key); err != nil {
		return err
	}
	if !p.scanning {
		p.stored.SeekGE(p.key)
	}
	p.entry = nil
	p.keyWritten = false
	if p.stored.Valid() && bytes.Equal(p.stored.Key(), p.key) {
		p.entry, err = p.stored.ValueAndErr()
		return err
	}
	return p.stored.Error()
}

// scanTo calls carryOver for the keys below end that the change has not written, as far as the scan budget allows.
func (p *bucketPass) scanTo(end []byte) error {
	if p.scanBudget == 0 {
		return nil
	}
	stored := p.stored
	if !p.scanning {
		if bytes.Compare(p.ledger.CollectFrom, end) > 0 {
			return nil
		}
		p.scanning = true
		stored.SeekGE(p.ledger.CollectFrom)
	} else if p.keyWritten && p.entry != nil {
		stored.Next() // The iterator still stands on the entry that was replaced.
	}
	for ; stored.Valid() && bytes.Compare(stored.Key(), end) < 0; stored.Next() {
		p.scanBudget--
		if p.scanBudget == 0 {
			p.scanning = false
			p.ledger.CollectFrom = slices.Clone(stored.Key())
			return nil
		}
		entry, err := stored.ValueAndErr()
		if err != nil {
			return err
		}
		if err := p.carryOver(stored.Key(), entry); err != nil {
			return err
		}
	}
	return stored.Error()
}

// carryOver keeps a key that the change does not touch. If the key's row is in a marked file, the row is moved.
func (p *bucketPass) carryOver(key, entry []byte) error {
	pointer := pointerOf(entry)
	file := p.ledger.file(pointer.file)
	if file != nil && file.Marked {
		row, err := p.reader.read(pointer)
		if err != nil {
			return err
		}
		file.LiveBytes -= pointer.bytes
		return p.putRow(key, row)
	}
	if p.replaces.Valid() {
		return p.put(key, entry)
	}
	return nil
}

// read returns a key's row, or nil.
func (p *bucketPass) read(key []byte) ([]byte, error) {
	if err := p.seek(key); err != nil {
		return nil, err
	}
	if p.entry == nil {
		return nil, nil
	}
	if p.entry[0] == inlineTag {
		return p.entry[1:], nil
	}
	return p.reader.read(pointerOf(p.entry))
}

// write replaces a key's row. A nil row deletes the key.
func (p *bucketPass) write(key, row []byte) error {
	if err := p.seek(key); err != nil {
		return err
	}
	p.keyWritten = true
	p.keysWritten++
	if p.entry != nil {
		p.ledger.KeysAdded--
		old := pointerOf(p.entry)
		if file := p.ledger.file(old.file); file != nil {
			file.LiveBytes -= old.bytes
		}
	}
	if row != nil {
		p.ledger.KeysAdded++
		return p.putRow(p.key, row)
	}
	if p.entry == nil {
		return nil
	}
	return p.put(p.key, nil)
}

// putRow stores a short row in Pebble. It appends a long row to a row file, and stores a pointer in Pebble.
func (p *bucketPass) putRow(key, row []byte) error {
	if len(row) <= inlineBytesMax {
		p.newEntry = append(append(p.newEntry[:0], inlineTag), row...)
		return p.put(key, p.newEntry)
	}
	if p.writer == nil {
		if err := p.openWriter(); err != nil {
			return err
		}
	}
	pointer, err := p.writer.write(row)
	if err != nil {
		return err
	}
	p.newEntry = pointer.appendTo(p.newEntry[:0])
	return p.put(key, p.newEntry)
}

func (p *bucketPass) openWriter() (err error) {
	file := p.ledger.appendableFile()
	if file == nil {
		created := rowFile{ID: p.state.db.lastRowFile.Add(1)}
		p.createdFiles = append(p.createdFiles, created)
		p.ledger.Files = append(p.ledger.Files, created)
		file = p.ledger.file(created.ID)
	}
	p.writer, err = p.state.db.newRowWriter(file)
	return err
}

// seal finishes the scan, and adds the new ledger to the update. Sequence is the highest sequence number of a row that
// the bucket has had once the change is applied.
func (p *bucketPass) seal(sequence int64) error {
	if err := p.begin(); err != nil {
		return err
	}
	ledgerKey := p.state.bucketKey(p.bucket, ledgerSection)
	if err := p.scanTo(ledgerKey); err != nil {
		return err
	}
	if err := p.closeFiles(); err != nil {
		return err
	}
	p.ledger.AppliedSequence = sequence
	p.ledger.KeysWritten = p.keysWritten
	p.emptiedFiles = p.ledger.takeEmptyFiles()
	data, err := json.Marshal(&p.ledger)
	if err != nil {
		return err
	}
	if err := p.put(ledgerKey, data); err != nil {
		return err
	}
	return p.finishFile()
}

func (p *bucketPass) apply() error {
	p.createdFiles = nil // Never delete them: even if applying fails, Pebble may point into these files.
	inMemtable := p.isBatch()
	if err := p.update.apply(); err != nil {
		return err
	}
	if inMemtable {
		return p.state.db.removeAfterFlush(p.emptiedFiles)
	}
	p.state.db.removeRowFiles(p.emptiedFiles)
	return nil
}

func (p *bucketPass) discard() {
	_ = p.closeFiles() // What was written is no longer wanted.
	p.state.db.removeRowFiles(p.createdFiles)
	p.createdFiles = nil
	p.update.discard()
}

// closeFiles closes the row files and the iterator.
func (p *bucketPass) closeFiles() error {
	p.reader.close()
	var iteratorErr, writerErr error
	if p.stored != nil {
		iteratorErr = p.stored.Close()
		p.stored = nil
	}
	if p.writer != nil {
		writerErr = p.writer.close()
		p.writer = nil
	}
	return errors.Join(iteratorErr, writerErr)
}
