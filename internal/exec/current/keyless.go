package current

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/decode"
	"merger/internal/exec/flow"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// This file brings the changes that have no key to the scans of stateful queries, such as joins.
//
// A row of a plain stream is never taken back, so it needs no state, and its id is its arrival. A change stream without
// a key takes a row back by repeating its values. The state counts/SOURCE therefore counts the rows that have the same
// values, and the retraction of a row that it has not counted does nothing:
//
//	the scanned columns, a digest of the compared columns → count
//
// The compared columns are the physical columns that the source had when it was first counted. The state's description
// lists them.

// countsPrefix starts the name of a source's counts.
const countsPrefix = "counts/"

const declareKeyHint = "declare the source's PRIMARY KEY"

// keylessShape says how the changes without a key are buffered under one version of the job's plan. It does not change.
type keylessShape struct {
	source *Source
	input  value.BucketID
	// columns are the scanned columns, in the order of their names. Each has a cell.
	columns []int
	layout  *layout
	// compared lists the compared columns, and firstCounted has each as it was when it was first counted.
	compared     []int
	firstCounted []countedColumn
}

// countedColumn describes a compared column. It is stored as JSON, so the tags must not change.
type countedColumn struct {
	Name string `json:"name"`
	// Encoding is the result of encodingOf.
	Encoding string `json:"encoding"`
}

func newKeylessShape(source *Source, number int, states *state.Draft, tableName string) (*keylessShape, error) {
	s := &keylessShape{
		source:  source,
		input:   lsm.StageInput("keyless/" + strconv.Itoa(number) + "/" + source.Name),
		columns: slices.Clone(source.Scanned),
		layout:  &layout{},
	}
	slices.SortFunc(s.columns, func(a, b int) int {
		return strings.Compare(source.Fields[a].Name, source.Fields[b].Name)
	})
	for _, column := range s.columns {
		field := source.Fields[column]
		s.layout.Columns = append(s.layout.Columns, schema.Field{Name: field.Name, Type: field.Type})
	}

	for _, field := range source.Fields[:source.Width] {
		s.firstCounted = append(s.firstCounted, countedColumn{field.Name, encodingOf(field.Type)})
	}
	name := countsPrefix + source.Name
	if description := states.Description(name); description != nil && !states.WasEmptied(name) {
		if err := json.Unmarshal(description, &s.firstCounted); err != nil {
			return nil, damaged(source.Name)
		}
	}
	for _, counted := range s.firstCounted {
		column := source.columnOnceNamed(counted.Name)
		if column < 0 || encodingOf(source.Fields[column].Type) != counted.Encoding {
			return nil, &ChangedQueryError{tableName, fmt.Sprintf("the source %s no longer has the column %s %s, "+
				"which tells its rows apart since they have no key", source.Name, counted.Name, counted.Encoding)}
		}
		s.compared = append(s.compared, column)
	}
	return s, nil
}

// appendCountKey appends the key under which a row of the source is counted.
func (s *keylessShape) appendCountKey(dst []byte, sourceRow []value.Value) []byte {
	appendColumns := func(columns []int) {
		for _, column := range columns {
			t := &s.source.Fields[column].Type
			v := sourceRow[column]
			dst = value.AppendSortable(dst, t, v)
			if t.Kind.IsFloat() {
				dst = append(dst, byte(v.N>>63)) // A retraction must repeat the sign of a zero.
			}
		}
	}
	appendColumns(s.columns)
	start := len(dst)
	appendColumns(s.compared)
	return binary.BigEndian.AppendUint64(dst[:start], xxhash.Sum64(dst[start:]))
}

// addKeyless buffers a change for the scans.
func (e *Encoder) addKeyless(change *decode.Change, millis int64, origin value.Origin, index int) error {
	if err := e.checkKeyless(change); err != nil {
		return err
	}
	event := e.keylessEvent
	event.Origin = origin
	event.Millis = millis
	add := func(kind value.Kind, sourceRow []value.Value) {
		event.Kind = kind
		for cell, column := range e.keyless.columns {
			event.Values[cell] = sourceRow[column].Stored()
		}
		e.key = e.key[:0]
		if e.source.IsChangeStream() {
			e.key = e.keyless.appendCountKey(e.key, sourceRow)
		} else {
			e.key = appendOrdered(appendOrdered(e.key, int64(origin.Stream)), origin.Offset)
			e.key = appendOrdered(e.key, int64(index))
		}
		e.add(e.keyless.input, e.key, event)
	}
	switch change.Kind {
	case value.Insert:
		add(value.Insert, change.Row)
	case value.Delete:
		add(value.Delete, change.Row)
	default:
		add(value.Delete, change.Before)
		add(value.Insert, change.Row)
	}
	return nil
}

// checkKeyless fails for a change that does not say which row it takes back.
func (e *Encoder) checkKeyless(change *decode.Change) error {
	describesChange := func(column int) bool { return column >= e.source.Width && !e.source.NamesTable(column) }
	var cause string
	switch {
	case change.Kind == value.Insert && !change.Unchanged:
		return nil
	case !e.source.IsChangeStream():
		return errors.New("a join or a group has taken that row, and cannot take it back")
	case change.Unchanged:
		cause = "the change leaves out a large value"
	case change.KeyOnly, change.Kind == value.UpdateAfter && change.Before == nil:
		cause = "the change lacks its old row"
	case slices.ContainsFunc(e.keyless.columns, describesChange):
		cause = "the query reads metadata, which the change's old row lacks"
	default:
		return nil
	}
	return fmt.Errorf("%s, and the source has no key by which to find that row; %s", cause, declareKeyHint)
}

// scanKeyless gives the buffered changes of one shape to the scans.
func (r *sourceRun) scanKeyless(ctx context.Context, shape *keylessShape) error {
	changes := r.run.Input.Sorted(shape.input, len(shape.columns))
	if changes.Keys == 0 {
		return changes.Err()
	}
	k := &keylessPass{ctx: ctx, scanner: r.scanner, row: row{layout: shape.layout}}
	if !shape.source.IsChangeStream() {
		return k.addAll(changes, r.generation)
	}
	name := countsPrefix + r.source.Name
	description, err := json.Marshal(shape.firstCounted)
	if err != nil {
		return err
	}
	r.run.States.Describe(name, description)
	reader, err := r.run.States.NewReader(ctx, name)
	if err != nil {
		return err
	}
	writer := r.run.States.NewWriter(ctx, name)
	for key := changes.NextKey(); key != nil && err == nil; key = changes.NextKey() {
		var stored []byte
		stored, err = reader.Get(key)
		if err != nil {
			break
		}
		before, _ := binary.Uvarint(stored)
		after := k.count(changes, int64(before))
		err = k.giveCounted(key, int64(before), after)
		switch {
		case err != nil, after == int64(before):
		case after == 0:
			err = writer.Delete(key)
		default:
			err = writer.Put(key, binary.AppendUvarint(nil, uint64(after)))
		}
	}
	if k.unknown > 0 && r.stage.Log != nil {
		r.stage.Log.Warn("ignored updates or deletes whose old row has never been read; if the messages hold only a "+
			"part of the old row, "+declareKeyHint, zap.String("source", r.source.Name), zap.Int("count", k.unknown))
	}
	return finish(writer, errors.Join(err, changes.Err(), reader.Close()))
}

// keylessPass walks the buffered changes of one keylessShape.
type keylessPass struct {
	ctx     context.Context
	scanner *scanner
	// row holds the cells of the current change.
	row row
	// unknown counts the retractions that have found no row.
	unknown int
	given   int
	change  flow.Change
}

// addAll gives the rows of a plain stream.
func (k *keylessPass) addAll(changes *lsm.Events, generation int64) error {
	for key := changes.NextKey(); key != nil; key = changes.NextKey() {
		for change := changes.Next(); change != nil; change = changes.Next() {
			k.take(change)
			k.change.ID = append(appendOrdered(append(k.change.ID[:0], idOfArrival), generation), key...)
			if err := k.give(true); err != nil {
				return err
			}
		}
	}
	return changes.Err()
}

func (k *keylessPass) take(change *value.Event) {
	k.row.cells = change.Values
	k.scanner.times.include(change.Millis)
}

// count applies the changes of the current key to its count.
func (k *keylessPass) count(changes *lsm.Events, count int64) int64 {
	for change := changes.Next(); change != nil; change = changes.Next() {
		k.take(change)
		switch {
		case change.Kind == value.Insert:
			count++
		case count > 0:
			count--
		default:
			k.unknown++
		}
	}
	return count
}

// giveCounted adds or takes back the rows by which the current key's count has changed.
func (k *keylessPass) giveCounted(key []byte, before, after int64) error {
	for number := min(before, after); number < max(before, after); number++ {
		k.change.ID = appendOrdered(append(append(k.change.ID[:0], idOfValues), key...), number)
		if err := k.give(after > before); err != nil {
			return err
		}
	}
	return nil
}

func (k *keylessPass) give(adds bool) error {
	k.given++
	if k.given%keysPerBeat == 0 {
		heartbeat.Beat(k.ctx)
	}
	sourceRow := k.scanner.sourceRow(k.scanner.newRow, &k.row)
	k.change.Old, k.change.New = sourceRow, nil
	if adds {
		k.change.Old, k.change.New = nil, sourceRow
	}
	return k.scanner.scans.Receive(&k.change)
}
