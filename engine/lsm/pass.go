package lsm

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/paimon"
)

// A change sweeps at least sweepKeysMin keys, and sweepPace for each that the one before it has written. So no checkpoint
// takes much longer than the others, and the sweep still outruns the garbage.
const (
	sweepKeysMin = 1 << 14
	sweepPace    = 4
)

// pass goes through a bucket's keys once, and changes rows as bytes. On its way it moves rows out of doomed files.
type pass struct {
	update
	id     paimon.BucketID
	ledger ledger
	reader rowReader
	// writer is opened by the first row that needs it.
	writer *rowWriter
	// created and dead are the files that the change adds and ends.
	created, dead []int64

	// stored is opened by the first seek, and stands at or after key. Entry is that key's, or nil.
	stored *pebble.Iterator
	key    []byte
	prefix int
	entry  []byte
	// superseded is set if key has been written.
	superseded bool
	written    int
	scratch    []byte

	// steps is how many keys may still be walked over, one by one, from the ledger's Swept on.
	steps   int
	walking bool
}

func (p *pass) begin() (err error) {
	p.ledger, err = p.store.readLedger(p.id)
	if err != nil {
		return err
	}
	if p.ledger.doom() {
		p.steps = max(sweepKeysMin, sweepPace*p.ledger.Written)
	}
	if p.replaces.Valid() {
		p.steps = math.MaxInt
		p.ledger.Swept = nil
	}
	p.stored, err = p.store.db.NewIter(&pebble.IterOptions{LowerBound: bucketKey(p.id, rowSection), UpperBound: bucketKey(p.id, ledgerSection)})
	return err
}

func (p *pass) isAt(key []byte) bool { return p.stored != nil && bytes.Equal(p.key[p.prefix:], key) }

// seek finds a key's entry.
func (p *pass) seek(key []byte) (err error) {
	if p.isAt(key) {
		return nil
	} else if p.stored == nil {
		if err := p.begin(); err != nil {
			return err
		}
	}
	p.key = append(p.key[:p.prefix], key...)
	if err := p.walk(p.key); err != nil {
		return err
	}
	it := p.stored
	if !p.walking {
		it.SeekGE(p.key)
	}
	p.entry = nil
	p.superseded = false
	if it.Valid() && bytes.Equal(it.Key(), p.key) {
		p.entry, err = it.ValueAndErr()
		return err
	}
	return it.Error()
}

// walk sweeps the keys below one, as far as its steps go.
func (p *pass) walk(end []byte) error {
	it := p.stored
	if p.steps == 0 || (!p.walking && bytes.Compare(p.ledger.Swept, end) > 0) {
		return nil
	} else if !p.walking {
		p.walking = true
		it.SeekGE(p.ledger.Swept)
	} else if p.superseded && p.entry != nil {
		it.Next()
	}
	for ; it.Valid() && bytes.Compare(it.Key(), end) < 0; it.Next() {
		p.steps--
		if p.steps == 0 {
			p.walking = false
			p.ledger.Swept = slices.Clone(it.Key())
			return nil
		}
		entry, err := it.ValueAndErr()
		if err == nil {
			err = p.keep(it.Key(), entry)
		}
		if err != nil {
			return err
		}
	}
	return it.Error()
}

// keep carries over a key that the change leaves alone.
func (p *pass) keep(key, entry []byte) error {
	at := pointerOf(entry)
	if file := p.ledger.file(at.file); file != nil && file.Doomed {
		row, err := p.reader.read(at)
		file.LiveBytes -= at.bytes
		if err != nil {
			return err
		}
		return p.putRow(key, row)
	} else if p.replaces.Valid() {
		return p.put(key, entry)
	}
	return nil
}

// read returns a key's row, or nil.
func (p *pass) read(key []byte) ([]byte, error) {
	if err := p.seek(key); err != nil || p.entry == nil {
		return nil, err
	} else if p.entry[0] == inlineTag {
		return p.entry[1:], nil
	}
	return p.reader.read(pointerOf(p.entry))
}

// write replaces a key's row, or with nil removes it.
func (p *pass) write(key, row []byte) error {
	if err := p.seek(key); err != nil {
		return err
	}
	p.superseded = true
	p.written++
	if p.entry != nil {
		old := pointerOf(p.entry)
		if file := p.ledger.file(old.file); file != nil {
			file.LiveBytes -= old.bytes
		}
	}
	if row != nil {
		return p.putRow(p.key, row)
	} else if p.entry == nil || p.replaces.Valid() {
		return nil
	}
	return p.put(p.key, nil)
}

func (p *pass) putRow(key, row []byte) (err error) {
	if len(row) <= inlineBytesMax {
		p.scratch = append(append(p.scratch[:0], inlineTag), row...)
		return p.put(key, p.scratch)
	}
	if p.writer == nil {
		account := p.ledger.appendable()
		if account == nil {
			p.created = []int64{p.store.rowFiles.Add(1)}
			p.ledger.Files = append(p.ledger.Files, rowFile{ID: p.created[0]})
			account = p.ledger.file(p.created[0])
		}
		p.writer, err = p.store.appendRows(account)
		if err != nil {
			return err
		}
	}
	at, err := p.writer.write(row)
	p.scratch = at.appendTo(p.scratch[:0])
	return errors.Join(err, p.put(key, p.scratch))
}

func (p *pass) seal(mark int64) error {
	if p.stored == nil {
		if err := p.begin(); err != nil {
			return err
		}
	}
	key := bucketKey(p.id, ledgerSection)
	if err := errors.Join(p.walk(key), p.closeAll()); err != nil {
		return err
	}
	p.ledger.Mark, p.ledger.Written, p.dead = mark, p.written, p.ledger.bury()
	// No file may go while a crash could bring back what points into it, and only an ingested change survives one.
	if p.dead != nil && p.batch != nil {
		if err := p.spill(); err != nil {
			return err
		}
	}
	data, err := json.Marshal(&p.ledger)
	return errors.Join(err, p.put(key, data), p.finishTable())
}

func (p *pass) closeAll() (err error) {
	p.reader.close()
	if p.stored != nil {
		err = p.stored.Close()
	}
	if p.writer != nil {
		err = errors.Join(err, p.writer.close())
	}
	p.stored = nil
	p.writer = nil
	return err
}
