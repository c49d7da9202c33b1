package lookups

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/catalog"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/changes"
)

// An index holds the rows of a table that one lookup may find. A row's id is the table's key, or else a serial number.
// The lookup key is the columns that the lookup compares for equality.

const (
	// rowsState is described at Cache.Read.
	rowsState = "rows"
	// keysState maps a row's id to 1 and its lookup key. It is kept only if that key can change, since an upsert or a
	// delete does not say what the row was before.
	keysState = "keys"

	rowsPerBeat = 4096
)

var sorted = lsm.StageInput("lookup")

type index struct {
	// mu is held while the index is updated or read.
	mu sync.Mutex

	table   *paimon.Table
	changes *changes.Reader
	// tableKey holds the columns of the table's key. It is empty if there is none.
	tableKey []int

	// join is the lookup's.
	join *plan.Join
	// rows computes the lookup's right side from a row of the table, and keys only the lookup key's columns.
	rows, keys *exec.Selector
	isUnique   bool
	// keyMayChange is set if a row can get another lookup key.
	keyMayChange bool

	newSorter func() *lsm.Sorter
	states    *state.Draft
	remove    func() error
	// snapshot is the one whose rows the index has. If it is nil, the index must be built.
	snapshot *paimon.Snapshot
	// serial is the last id of a row without a key.
	serial int64
}

func newIndex(node *plan.Lookup, newSorter func() *lsm.Sorter) (_ *index, err error) {
	branch := node.Table()
	table := branch.Relation().(Relation).Stored()
	x := &index{table: table, join: node.Join, isUnique: node.FindsOneRow()}
	x.tableKey = table.Schema.Fields.Indexes(catalog.KeyOf(table.Schema))
	x.newSorter = func() *lsm.Sorter {
		const sortersAtOnce = 4
		sorter := newSorter()
		sorter.BytesMax /= sortersAtOnce
		return sorter
	}
	wanted := plan.ColumnsRead(len(table.Schema.Fields), append(slices.Clone(branch.Columns), branch.Filter)...)
	x.changes = changes.NewReader(table, wanted, x.newSorter)

	x.rows = exec.NewSelector(branch.Filter, plan.Outputs(branch.Columns))
	var keyOutputs []plan.Output
	for _, key := range node.Join.Keys {
		e := branch.Columns[key.Right]
		keyOutputs = append(keyOutputs, plan.Output{Column: key.Right, Expr: e})
		isOutsideKey := func(column int) bool { return !slices.Contains(x.tableKey, column) }
		x.keyMayChange = x.keyMayChange || e.Volatile || slices.ContainsFunc(e.Reads, isOutsideKey)
	}
	x.keyMayChange = x.keyMayChange && len(x.tableKey) > 0
	x.keys = exec.NewSelector(nil, keyOutputs)
	x.states, x.remove, err = newStates(cmp.Or(newSorter().Folder, os.TempDir()))
	return x, err
}

// AppendKey encodes the lookup key of a row, which is in some of its columns.
func AppendKey(dst []byte, fields schema.Fields, columns []int, row []value.Value) []byte {
	for _, column := range columns {
		dst = value.AppendSortable(dst, &fields[column].Type, row[column])
	}
	return dst
}

// entries sorts changes of a state. Each has a key and two texts, and the last change of a key wins.
type entries struct {
	sorter *lsm.Sorter
	writer *lsm.SorterWriter
	event  *value.Event
}

func newEntries(sorter *lsm.Sorter) *entries {
	return &entries{sorter, sorter.NewWriter(), value.FullEvent(2)}
}

func (e *entries) add(key, first, second []byte) error {
	e.event.Values[0] = value.Text(value.View(first))
	e.event.Values[1] = value.Text(value.View(second))
	return e.writer.Add(sorted, key, e.event)
}

func (e *entries) each(ctx context.Context, visit func(key, first, second []byte) error) error {
	if err := e.writer.Flush(); err != nil {
		return err
	}
	events := e.sorter.Sorted(sorted, 2)
	for count := 0; ; count++ {
		key := events.NextKey()
		if key == nil {
			return events.Err()
		}
		var first, second string
		for event := events.Next(); event != nil; event = events.Next() {
			first = event.Values[0].S
			second = event.Values[1].S
		}
		if count%rowsPerBeat == 0 {
			heartbeat.Beat(ctx)
		}
		if err := visit(key, value.Bytes(first), value.Bytes(second)); err != nil {
			return err
		}
	}
}

// apply applies the changes that read visits.
func (x *index) apply(ctx context.Context, read func(changes.Visitor) error) error {
	// byKey has the key and the value of each entry of rowsState. An empty value deletes the entry.
	byKey := newEntries(x.newSorter())
	defer byKey.sorter.Release()
	// byID has the id, the value and the lookup key of each row whose lookup key may have changed.
	byID := newEntries(x.newSorter())
	defer byID.sorter.Release()

	encoder := newEncoder(x)
	count := 0
	err := read(func(kind value.Kind, row []value.Value) error {
		count++
		if count%rowsPerBeat == 0 {
			heartbeat.Beat(ctx)
		}
		if err := encoder.encode(kind, row); err != nil {
			return err
		}
		if x.keyMayChange {
			return byID.add(encoder.id, encoder.value, encoder.key)
		}
		return byKey.add(x.appendID(encoder.key, encoder.id), encoder.value, nil)
	})
	if err == nil && x.keyMayChange {
		err = x.moveRows(ctx, byID, byKey)
	}
	if err != nil {
		return err
	}
	rows := x.states.NewWriter(ctx, rowsState)
	defer rows.Abort()
	err = byKey.each(ctx, func(key, entry, _ []byte) error {
		if len(entry) == 0 {
			return rows.Delete(key)
		}
		return rows.Put(key, entry)
	})
	if err != nil {
		return err
	}
	return rows.Finish()
}

func (x *index) appendID(key, id []byte) []byte {
	if x.isUnique {
		return key
	}
	return append(key, id...)
}

// moveRows updates keysState. For each row it gives byKey the delete of the old entry, and the new entry.
func (x *index) moveRows(ctx context.Context, byID, byKey *entries) error {
	stored, err := x.states.NewReader(ctx, keysState)
	if err != nil {
		return err
	}
	keys := x.states.NewWriter(ctx, keysState)
	defer keys.Abort()
	var scratch []byte
	err = byID.each(ctx, func(id, entry, newKey []byte) error {
		oldKey, err := stored.Get(id)
		staysInPlace := oldKey != nil && len(entry) > 0 && bytes.Equal(oldKey[1:], newKey)
		if err == nil && oldKey != nil && !staysInPlace {
			scratch = x.appendID(append(scratch[:0], oldKey[1:]...), id)
			err = byKey.add(scratch, nil, nil)
		}
		if err == nil && len(entry) > 0 {
			scratch = x.appendID(append(scratch[:0], newKey...), id)
			err = byKey.add(scratch, entry, nil)
		}
		switch {
		case err != nil || staysInPlace:
			return err
		case len(entry) > 0:
			scratch = append(append(scratch[:0], 1), newKey...)
			return keys.Put(id, scratch)
		}
		return keys.Delete(id)
	})
	if err := errors.Join(err, stored.Close()); err != nil {
		return err
	}
	return keys.Finish()
}

// encoder turns one change of the table at a time into the parts of an entry.
type encoder struct {
	*index
	fields     schema.Fields
	keyColumns []int
	row        []value.Value

	id, key []byte
	// value is empty if the lookup cannot find the row. Key is then valid only if it cannot change.
	value []byte
}

func newEncoder(x *index) *encoder {
	e := &encoder{index: x, fields: x.join.Right.Fields()}
	_, e.keyColumns = x.join.KeyColumns()
	e.row = make([]value.Value, len(e.fields))
	return e
}

func (e *encoder) encode(kind value.Kind, tableRow []value.Value) (err error) {
	switch {
	case len(e.tableKey) > 0:
		e.id = AppendKey(e.id[:0], e.table.Schema.Fields, e.tableKey, tableRow)
	case kind == value.Delete:
		return errMustRebuild
	default:
		e.serial++
		e.id = value.AppendSortableInt(e.id[:0], e.serial)
	}

	canMatch := false
	if kind != value.Delete {
		canMatch, err = e.rows.Apply(tableRow, e.row)
		if err != nil {
			return err
		}
	}
	if !canMatch && !e.keyMayChange {
		if _, err := e.keys.Apply(tableRow, e.row); err != nil {
			clear(e.row) // A row whose key cannot be computed has never had an entry.
		}
	}
	for _, key := range e.join.Keys {
		canMatch = canMatch && (e.row[key.Right].Valid || key.MatchesNull)
	}
	e.key = AppendKey(e.key[:0], e.fields, e.keyColumns, e.row)
	e.value = e.value[:0]
	if canMatch {
		e.value = value.AppendCells(append(e.value, 1), e.row)
	}
	return nil
}
