package connector

import (
	"errors"
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/value"
)

// A keyed source is a stream of changes to rows whose key is known. This file gives each such change the values of its
// key, and makes every change of the key a delete and an insert.

// ErrTruncateWithoutKey is the error for a truncate that cannot be applied, because its source has no key.
var ErrTruncateWithoutKey = errors.New("the message truncates the table, and the source has no key, so the rows to " +
	"remove are not known; declare the source's PRIMARY KEY, or if the message concerns another table, name the " +
	"table to read in the format's 'table.include'")

// keyBuffers holds what a Reader reuses for the key of each change.
type keyBuffers struct {
	table []byte
	// own is the key of the change's row, and other is the row's former or next key.
	own, other []value.Value
	// removal is the delete that a change of the key starts with.
	removal decode.Change
}

// keyChange gives a change its database table and the values of its key, and emits it.
func (r *Reader) keyChange(c *decode.Change) error {
	r.nameTable(c)
	if r.UpsertKey != nil {
		c.Key = r.DeclaredKey
	}
	if c.Truncates && r.DeclaredKey == nil && !r.MayLearnKey {
		return r.reject(ErrTruncateWithoutKey)
	}
	if c.Key == nil || c.Truncates {
		return r.emitKeyed(c)
	}
	if err := r.findOwnKey(c); err != nil {
		return r.reject(err)
	}
	if r.changeDecoder == nil {
		return r.emitKeyed(c)
	}
	if c.Kind != value.UpdateAfter {
		return r.emitHalf(c)
	}
	changesKey, err := r.findOldKey(c)
	switch {
	case err != nil:
		return r.reject(err)
	case changesKey:
		return r.splitUpdate(c)
	}
	return r.emitKeyed(c)
}

// reject returns the error of a bad record, unless 'ignore-parse-errors' lets the Reader skip the change.
func (r *Reader) reject(err error) error {
	if _, isFatal := errors.AsType[decode.Fatal](err); isFatal || !r.Lenient {
		return err
	}
	r.ignored(err)
	return nil
}

// nameTable sets the Table and the Shard of the current change. Debezium's decoders have set a shard already, since one
// of their topics may hold the tables of one name from several schemas.
func (r *Reader) nameTable(c *decode.Change) {
	switch {
	case r.ReadsSeveralTables:
		naming := value.ByTable
		if r.topicNamesTable {
			naming = value.ByTopicAndTable
		}
		c.Table = r.tableName()
		c.Shard = value.NewShard(naming, c.Table)
	case r.HasSeveralTopics && r.changeDecoder != nil && c.Shard == 0:
		c.Shard = value.NewShard(value.PartOfOneTable, r.tableName())
	}
}

// tableName returns Change.Table for the current change.
func (r *Reader) tableName() string {
	name := r.keys.table[:0]
	if r.topicNamesTable {
		name = append(name, r.topic...)
	}
	if r.topicNamesTable && r.changeDecoder != nil {
		name = append(name, ':')
	}
	if r.changeDecoder != nil {
		name = r.changeDecoder.AppendTableName(name)
	}
	r.keys.table = name
	return value.View(name)
}

// findOwnKey sets c.KeyValues. What the row lacks of its key comes from the old row or else from the record's key, and
// is put into the row too.
func (r *Reader) findOwnKey(c *decode.Change) error {
	r.keys.own = nullKey(r.keys.own, c.Key)
	c.KeyValues = r.keys.own
	if takeColumns(c.KeyValues, c.Key, c.Row) {
		return nil
	}
	takeColumns(c.KeyValues, c.Key, c.Before)
	for _, place := range [...]decode.KeyPlace{decode.InRecordKey, decode.InRow, decode.InOldRow} {
		if r.changeDecoder == nil || !slices.ContainsFunc(c.KeyValues, isNull) {
			break
		}
		if _, err := r.changeDecoder.ReadKey(place, c.KeyValues); err != nil {
			return fmt.Errorf("the row's key: %w", err)
		}
	}
	if i := slices.IndexFunc(c.KeyValues, isNull); i >= 0 {
		return fmt.Errorf("the field %s of the source's key (%s) is null or missing, so the change names no row; "+
			"declare as the source's PRIMARY KEY the columns that identify a row in every message",
			c.Key.Fields[i].Name, c.Key.Origin)
	}
	putColumns(c.Row, c.Key, c.KeyValues)
	return nil
}

// emitHalf emits an insert or a delete. It sets NewKeyValues on a delete, or OldKeyValues on an insert, if a header of
// the record says that the change is one half of a change of the key. The change is valid without that, so an
// unreadable header is passed over.
//
// The header has the database's key, which the source's key may differ from. If the header shows that the source's key
// stays the same, the two halves are one update. A field that the header lacks may have changed, so the halves then
// stay apart. They take that field from their own key, so the other key may be equal to the change's own.
func (r *Reader) emitHalf(c *decode.Change) error {
	r.keys.other = nullKey(r.keys.other, c.Key)
	found, err := r.changeDecoder.ReadKey(decode.InHeader, r.keys.other)
	if !found || err != nil {
		return r.emitKeyed(c)
	}
	keepsKey := slices.Equal(r.keys.other, c.KeyValues)
	fillNulls(r.keys.other, c.KeyValues)
	switch {
	case keepsKey && c.Kind == value.Delete:
		return nil
	case keepsKey:
		c.Kind = value.UpdateAfter
	case c.Kind == value.Delete:
		c.NewKeyValues = r.keys.other
	default:
		c.OldKeyValues = r.keys.other
		r.markAbsentAsUnchanged(c)
	}
	return r.emitKeyed(c)
}

// findOldKey puts the key of an update's old row into r.keys.other, and reports whether it differs from the new key. A
// field that the old row lacks, or has as null, is unchanged.
func (r *Reader) findOldKey(c *decode.Change) (differs bool, err error) {
	r.keys.other = nullKey(r.keys.other, c.Key)
	if !takeColumns(r.keys.other, c.Key, c.Before) && slices.Contains(c.Key.Columns, -1) {
		if _, err := r.changeDecoder.ReadKey(decode.InOldRow, r.keys.other); err != nil {
			return false, fmt.Errorf("the old row's key: %w", err)
		}
	}
	fillNulls(r.keys.other, c.KeyValues)
	return !slices.Equal(r.keys.other, c.KeyValues), nil
}

// splitUpdate emits an update that changes the key as a delete and an insert. The old key is in r.keys.other.
func (r *Reader) splitUpdate(c *decode.Change) error {
	removal := &r.keys.removal
	oldRow := append(removal.Row[:0], c.Row...)
	clear(oldRow[:r.Width])
	copy(oldRow, c.Before)
	putColumns(oldRow, c.Key, r.keys.other)

	*removal = *c
	removal.Kind = value.Delete
	removal.Row = oldRow
	removal.Before = nil
	removal.KeyOnly = c.Before == nil
	removal.Unchanged = slices.Contains(oldRow, value.Unchanged)
	removal.KeyValues = r.keys.other
	removal.NewKeyValues = c.KeyValues
	if err := r.emitKeyed(removal); err != nil {
		return err
	}

	r.markAbsentAsUnchanged(c)
	c.Kind = value.Insert
	c.Before = nil
	c.Unchanged = slices.Contains(c.Row, value.Unchanged)
	c.OldKeyValues = r.keys.other
	return r.emitKeyed(c)
}

// markAbsentAsUnchanged prepares the new row of a change of the key under 'merger.absent-field' = 'keep'. An absent
// column must keep the value that is stored under the former key. So it gets its value from the old row, or else
// becomes value.Unchanged.
func (r *Reader) markAbsentAsUnchanged(c *decode.Change) {
	if !r.Sparse {
		return
	}
	for _, column := range r.value.columns {
		switch {
		case c.Row[column].Given():
		case c.Before != nil && c.Before[column].Given():
			c.Row[column] = c.Before[column]
		default:
			c.Row[column] = value.Unchanged
			c.Unchanged = true
		}
	}
}

func isNull(v value.Value) bool { return !v.Valid }

// nullKey returns a null for each field of a key, in the given buffer.
func nullKey(buffer []value.Value, key *decode.SourceKey) []value.Value {
	buffer = slices.Grow(buffer[:0], len(key.Columns))[:len(key.Columns)]
	clear(buffer)
	return buffer
}

// takeColumns replaces the nulls among a key's values with the columns of a row, which may be nil. It reports whether
// no null is left.
func takeColumns(values []value.Value, key *decode.SourceKey, row []value.Value) (isComplete bool) {
	isComplete = true
	for i, column := range key.Columns {
		if !values[i].Valid && column >= 0 && row != nil {
			values[i] = row[column].Stored()
		}
		isComplete = isComplete && values[i].Valid
	}
	return isComplete
}

// putColumns copies a key's values into the columns of a row.
func putColumns(row []value.Value, key *decode.SourceKey, values []value.Value) {
	for i, column := range key.Columns {
		if column >= 0 {
			row[column] = values[i]
		}
	}
}

func fillNulls(values, from []value.Value) {
	for i := range values {
		if !values[i].Valid {
			values[i] = from[i]
		}
	}
}
