package current

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/decode"
	"merger/internal/exec/flow"
	"merger/internal/value"
	"merger/schema"
)

// This file brings the changes that have no key to the scans of stateful queries, such as joins.
//
// A row of a plain stream is never taken back, so it needs no state, and its id is its arrival. A change stream without
// a key takes a row back by repeating its values. The state counts/SOURCE therefore counts the rows that have the same
// values in the scanned columns, and the retraction of a row that it has not counted does nothing.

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
}

func newKeylessShape(source *Source, number int) *keylessShape {
	s := &keylessShape{
		source:  source,
		input:   lsm.StageInput("keyless/" + strconv.Itoa(number) + "/" + source.Name),
		columns: slices.Clone(source.Scanned),
		layout:  &layout{},
	}
	slices.SortFunc(s.columns, func(a, b int) int { return strings.Compare(source.Fields[a].Name, source.Fields[b].Name) })
	for _, column := range s.columns {
		field := source.Fields[column]
		s.layout.Columns = append(s.layout.Columns, schema.Field{Name: field.Name, Type: field.Type})
	}
	return s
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
			for cell, v := range event.Values {
				t := &e.keyless.layout.Columns[cell].Type
				e.key = value.AppendSortable(e.key, t, v)
				if t.Kind.IsFloat() {
					e.key = append(e.key, byte(v.N>>63)) // A retraction must repeat the sign of a zero.
				}
			}
			e.key = append(e.key, 0) // The key must not be empty, even if no column is scanned.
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
