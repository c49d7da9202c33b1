package current

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/value"
)

// A copy holds the current rows of one source, and is stored with the table that the source fills. A change (an insert,
// an update or a delete of a source's row) waits in the table's buffer until a commit applies it to the copy. It is
// buffered as a value.Event under the source's key. The event's values are the cells that the copy would store, and
// then four more:

const (
	// oldRowCell holds the message's own old row, if the copy is partial: if it was begun on a table that had already
	// read the source.
	oldRowCell = iota
	// oldRowTraitsCell holds the decode.OldRowTest of the message's old row, mayBeFakeBit and blankBit.
	oldRowTraitsCell
	// digestsCell holds the sourcerow.Digest of the new row in its upper half, and that of the old row in its lower
	// half. It is set only if the database lets two rows have one key.
	digestsCell
	// snapshotCell holds decode.Change.SnapshotMillis, if the copy is partial.
	snapshotCell
	extraCells
)

const (
	oldRowTestBits = 0xff
	// mayBeFakeBit stands for decode.Change.OldRowMayBeFake.
	mayBeFakeBit = 1 << 8
	// blankBit stands for sourcerow.Change.IsOldRowBlank.
	blankBit = 1 << 9
)

// tableHashBytes is the length of the hash that ends each key of a source that reads several database tables.
const tableHashBytes = 4

var (
	errKeyMissing = errors.New("the record has no key, although other records of the source have one, so its row " +
		"cannot be told from the others; declare the source's PRIMARY KEY")
	errPartialTruncate = errors.New("the database table has been truncated, and merger does not know all rows that " +
		"this table has from it, since the table had read the source before it kept a copy; " +
		"run the job with --rebuild, or fill a new table")
)

// Encoder buffers the changes of one source for a table's copy. It serves one goroutine.
type Encoder struct {
	copies *Copies
	copied *sourceCopy
	source *Source
	add    func(input value.BucketID, key []byte, event *value.Event)

	// allColumns lists the index of every column of a decoded row.
	allColumns []int32

	// byKey holds nil for a key whose rows need no copy.
	byKey map[*decode.SourceKey]*shapeEncoder
	// lastKey and last are the entry of byKey that was used last.
	lastKey *decode.SourceKey
	last    *shapeEncoder

	// keyless is nil unless a stateful query reads the source.
	keyless      *keylessShape
	keylessEvent *value.Event

	// These are reused for each change.
	env                   expr.Env
	key, otherKey, oldRow []byte
}

// shapeEncoder is what an Encoder needs for the changes of one shape.
type shapeEncoder struct {
	*evaluator
	// keyFields lists the index of every field of the key.
	keyFields []int
	// mayLackValues is set if a change can leave out a column that the copy keeps.
	mayLackValues bool
	event         value.Event
}

// NewEncoder returns an encoder that passes each change to add, which must copy it. It returns nil if the table keeps
// no copy of the source, and has no stateful query that reads it.
func (c *Copies) NewEncoder(sourceName string, add func(value.BucketID, []byte, *value.Event)) *Encoder {
	copied := c.find(sourceName)
	if copied == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !copied.source.MayKeepCopy && !copied.source.IsScanned {
		return nil
	}
	e := &Encoder{
		copies:     c,
		copied:     copied,
		source:     copied.source,
		add:        add,
		allColumns: value.FullEvent(len(copied.source.Fields)).Given,
		byKey:      map[*decode.SourceKey]*shapeEncoder{},
	}
	if e.source.IsScanned {
		e.keyless = copied.keylessShapes[len(copied.keylessShapes)-1]
		e.keylessEvent = value.FullEvent(len(e.keyless.columns))
	}
	return e
}

// Add buffers a change if it is one for the copy. Otherwise it reports false, and the table must take the change
// directly. Index numbers the changes of the record.
func (e *Encoder) Add(
	change *decode.Change, record *source.Record, origin value.Origin, index int,
) (isTaken bool, err error) {
	if change.Truncates {
		return e.addTruncate(change, record, origin, index)
	}
	if change.Key == nil {
		isTaken, err = e.noteKeyless()
		if err == nil && e.keyless != nil {
			err = e.addKeyless(change, record.Millis, origin, index)
		}
		return isTaken || err != nil, err
	}
	s, err := e.encoderOf(change.Key)
	if s == nil || err != nil {
		return err != nil, err
	}
	if e.keyless == nil && !e.isInScope(s.shape.keeping, change.Row) {
		return true, nil
	}
	if err := e.fill(s, change); err != nil {
		return true, err
	}
	event := &s.event
	event.Origin = origin
	event.Millis = record.Millis
	event.Lineage = lineageOf(change, index)
	if other := slices.Concat(change.OldKeyValues, change.NewKeyValues); len(other) > 0 &&
		(s.mayLackValues || slices.Equal(other, change.KeyValues)) {
		e.otherKey = e.appendKey(e.otherKey[:0], s, other, change.Table)
		event.Lineage.OtherKey = value.View(e.otherKey)
	}
	e.key = e.appendKey(e.key[:0], s, change.KeyValues, change.Table)
	e.add(s.shape.input, e.key, event)
	return true, nil
}

func lineageOf(change *decode.Change, index int) value.Lineage {
	return value.Lineage{
		Role: value.Revocable, Version: change.Version, Transaction: change.Transaction, Shard: change.Shard,
		Index: index,
	}
}

// HasKeylessChanges reports whether the source has had a change without a key, which the table has taken directly.
func (e *Encoder) HasKeylessChanges() bool { return e.copied.hasKeylessChanges.Load() }

// IsPartial reports whether the table has read the source before it kept a copy.
func (e *Encoder) IsPartial() bool { return e.copied.isPartial.Load() }

func (e *Encoder) noteKeyless() (isTaken bool, err error) {
	if e.copied.hasRows.Load() && !e.source.ReadsSeveralTables {
		return true, errKeyMissing
	}
	if !e.copied.hasKeylessChanges.Load() {
		e.copied.hasKeylessChanges.Store(true)
		e.copied.hasDirectChanges.Store(true)
	}
	return false, nil
}

func (e *Encoder) encoderOf(key *decode.SourceKey) (*shapeEncoder, error) {
	if key == e.lastKey {
		return e.last, nil
	}
	s, isKnown := e.byKey[key]
	if !isKnown {
		made, err := e.copies.shapeOf(e.copied, e.source, key)
		if err != nil {
			return nil, decode.Fatal{Err: err}
		}
		if made != nil {
			s = e.newShapeEncoder(made)
		} else {
			e.copied.hasDirectChanges.Store(true)
		}
		e.byKey[key] = s
	}
	e.lastKey = key
	e.last = s
	return s, nil
}

func (e *Encoder) newShapeEncoder(made *shape) *shapeEncoder {
	table := e.copies.table
	s := &shapeEncoder{
		evaluator: newEvaluator(made, newLayout(made.layout, 0, table), table),
		event:     *value.FullEvent(made.layout.Width + extraCells),
	}
	for field := range made.key.Fields {
		s.keyFields = append(s.keyFields, field)
	}
	s.mayLackValues = slices.ContainsFunc(made.keeping.Columns, e.source.MayLeaveOut)
	return s
}

// isInScope reports whether some feed wants a change, given the change's row. If that cannot be computed, the whole
// filter will report why.
func (e *Encoder) isInScope(keeping plan.Keeping, row []value.Value) bool {
	e.env.Row = row
	for i := range keeping.Feeds {
		e.env.Err = nil
		if scope := keeping.Feeds[i].Scope; scope == nil || scope.Eval(&e.env).True() || e.env.Err != nil {
			return true
		}
	}
	return false
}

// fill sets the values and the flags of the event that stands for a change.
func (e *Encoder) fill(s *shapeEncoder, change *decode.Change) error {
	event := &s.event
	event.Kind = change.Kind
	event.KeyOnly = change.KeyOnly
	cells := event.Values
	columns := s.shape.keeping.Columns
	for cell, column := range columns {
		cells[cell] = change.Row[column]
	}
	clear(cells[len(columns):])
	mayLackValues := change.Kind != value.Delete && (change.Unchanged || e.source.Sparse)
	event.Unchanged = mayLackValues && slices.ContainsFunc(cells[:s.layout.PhysicalColumns], e.source.isLeftOut)

	extra := cells[s.layout.Width:]
	if change.Transaction != 0 {
		newDigest, oldDigest := exec.Digests(change, e.source.Width)
		extra[digestsCell] = value.Int(int64(newDigest)<<32 | int64(oldDigest))
	}
	if e.copied.isPartial.Load() {
		e.oldRow = e.appendOldRow(e.oldRow[:0], change)
		extra[oldRowCell] = value.Value{S: value.View(e.oldRow), Valid: len(e.oldRow) > 0}
		extra[snapshotCell] = value.Int(change.SnapshotMillis)
	}
	if change.Kind == value.Delete || extra[oldRowCell].Valid {
		extra[oldRowTraitsCell] = value.Int(int64(change.OldRowTest))
		if change.OldRowMayBeFake {
			extra[oldRowTraitsCell].N |= mayBeFakeBit
		}
		if change.Transaction != 0 && exec.HasBlankOldRow(change, e.source.Width) {
			extra[oldRowTraitsCell].N |= blankBit
		}
	}
	if change.Kind == value.Delete || event.Unchanged {
		return nil
	}
	return s.evaluate(change.Row, cells)
}

// appendOldRow encodes the message's own old row, if it has one.
func (e *Encoder) appendOldRow(dst []byte, change *decode.Change) []byte {
	old := change.Before
	if change.Kind == value.Delete {
		old = change.Row
	}
	if old == nil {
		return dst
	}
	return appendCells(dst, old, e.allColumns)
}

// isLeftOut reports whether a decoded value stands for the value that the row had before.
func (s *Source) isLeftOut(v value.Value) bool {
	return v == value.Unchanged || (s.Sparse && !v.Given())
}

func (e *Encoder) appendKey(dst []byte, s *shapeEncoder, values []value.Value, table string) []byte {
	dst = value.AppendKey(dst, s.shape.key.Fields, s.keyFields, values)
	if e.source.ReadsSeveralTables {
		dst = binary.BigEndian.AppendUint32(dst, hashName(table))
	}
	return dst
}

// hashName returns a short hash of the name of a database table, a Kafka partition or a file. It is stored, so it must
// not change.
func hashName(name string) uint32 { return uint32(xxhash.Sum64String(name)) }

// addTruncate buffers a truncate. While the source's key is not known, the table may be a mirror without a copy, and
// must then take the truncate directly too.
func (e *Encoder) addTruncate(
	change *decode.Change, record *source.Record, origin value.Origin, index int,
) (isTaken bool, err error) {
	hasRows := e.copied.hasRows.Load()
	if e.keyless != nil && (!e.source.MayKeepCopy || e.copied.hasKeylessChanges.Load()) {
		return true, errors.New("the database table has been truncated, and the source has no key; " + declareKeyHint)
	}
	if hasRows && e.copied.isPartial.Load() {
		return true, errPartialTruncate
	}
	event := value.Event{
		Kind:    value.Delete,
		Values:  []value.Value{value.Text(change.Table)},
		Given:   []int32{0},
		Origin:  origin,
		Millis:  record.Millis,
		Lineage: lineageOf(change, index),
	}
	e.add(truncatesInput(e.source.Name), []byte{0}, &event)
	return hasRows, nil
}
