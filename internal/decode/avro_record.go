package decode

import (
	"errors"
	"fmt"
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// This file matches the fields of an Avro record with columns, once for each schema. The writer schema is the schema
// that a message was written with. The reader schema is an optional second schema, from the option 'schema'. It can
// drop and rename the writer's fields, and add fields with defaults.

// avroRecordPlan reads the fields of an Avro record into columns.
type avroRecordPlan struct {
	record *avroType
	// steps has one step for each of the writer's fields, in order, and then one for each field that only the reader
	// schema has and whose default fills a column.
	steps []avroStep
	// null is the value that a column gets for an explicit null. Under Spec.MarkNulls it is value.Cleared, a null that
	// can be told from a missing field.
	null value.Value
	// ambiguity is the error to return if the names do not determine which field fills a column.
	ambiguity error
}

// avroStep reads one field into one column.
type avroStep struct {
	// read is nil for a field that no column takes. Such a field is skipped.
	read   avroRead
	column int
	field  *avroField
}

// planRecord matches a record's fields with columns by name. declared holds, by column name, the encodings that the
// user has declared in 'field.<name>' options, such as a count of microseconds.
func (b *avroBinder) planRecord(t *avroType, columns schema.Fields, declared map[string]*wireType) *avroRecordPlan {
	return b.planMatched(t, newNameMatcher(columns), declared)
}

// planMatched is planRecord for the columns of a matcher.
func (b *avroBinder) planMatched(t *avroType, matcher nameMatcher, declared map[string]*wireType) *avroRecordPlan {
	columns := matcher.columns
	p := &avroRecordPlan{record: t}
	var columnOf []int
	columnOf, p.ambiguity = matcher.match(avroFieldNames(t.visibleFields()))
	fields := slices.Concat(t.fields, t.added)
	for i := range fields {
		step := avroStep{column: -1, field: &fields[i]}
		if !step.field.dropped {
			step.column = columnOf[0]
			columnOf = columnOf[1:]
		}
		if step.column >= 0 {
			column := &columns[step.column]
			step.read = b.bind(step.field.typ, &column.Type, declared[column.Name])
		}
		switch isAdded := i >= len(t.fields); {
		case !isAdded:
			p.steps = append(p.steps, step)
		case step.read != nil && (!step.field.hasDefault || step.field.defaultValue != nil):
			// A default of null gets no step, so its column counts as missing and not as an explicit null.
			step.read = bindDefault(step.field, step.read)
			p.steps = append(p.steps, step)
		}
	}
	return p
}

// bindDefault returns an avroRead that applies read to the field's default, and consumes nothing of the message.
func bindDefault(f *avroField, read avroRead) avroRead {
	data, unusable := f.encodedDefault()
	return func(r *avroReader) (v value.Value, err error) {
		if unusable != nil {
			return value.Value{}, &fieldError{cause: unusable.Error()}
		}
		r.readFrom(data, func() { v, err = read(r) })
		return v, err
	}
}

// read decodes a record into row. Columns that no field fills keep the values that row already holds.
func (p *avroRecordPlan) read(r *avroReader, row []value.Value) error {
	if p.ambiguity != nil {
		r.skip(p.record, 0)
		// Return a copy, because the caller changes the error's path and goroutines share the plan.
		if fieldErr, is := errors.AsType[*fieldError](p.ambiguity); is {
			return new(*fieldErr)
		}
		return p.ambiguity
	}
	for i := range p.steps {
		step := &p.steps[i]
		if step.read == nil {
			r.skip(step.field.typ, 0)
			continue
		}
		v, err := step.read(r)
		if err != nil {
			if err := r.tolerate(prependPath(step.field.name, err)); err != nil {
				return err
			}
		} else if !v.Valid {
			v = p.null
		}
		row[step.column] = v
	}
	return nil
}

// avroRowPlan reads an Avro record as a whole row of the source table. Whether the record fits that table's columns
// depends only on the schema, so the possible errors are computed once, in advance.
type avroRowPlan struct {
	*avroRecordPlan
	// unmatched is the error to return if none of the record's fields fills a column.
	unmatched error
	// outgrown is the error to return under schema evolution if the record has more fields, or wider types, than the
	// source table declares.
	outgrown error
	// listing says which columns the record has.
	listing *Listing
	// unresolved is the error for a branch of a union that the reader schema cannot accept. If it is set, no other
	// field of this struct is.
	unresolved error
}

// planRow compiles a record type into an avroRowPlan. It fails if the type does not resolve against the reader schema,
// since then no message of the type could be read.
func (b *avroBinder) planRow(t *avroType) (*avroRowPlan, error) {
	if t.mismatch != nil {
		return nil, t.mismatch
	}
	p := &avroRowPlan{
		avroRecordPlan: b.planMatched(t, b.matcher(), b.declaredWireTypes),
		listing:        b.newListing(avroFieldNames(t.fields)),
		outgrown:       b.checkSchemaGrowth(columnsFor(t)),
	}
	if b.MarkNulls {
		p.null = value.Cleared
	}
	matched := false
	columnOf, _ := b.matcher().match(avroFieldNames(t.visibleFields()))
	for i, f := range t.visibleFields() {
		if columnOf[i] < 0 {
			continue
		}
		matched = true
		_, err := f.encodedDefault()
		isAdded := slices.ContainsFunc(t.added, func(added avroField) bool { return added.name == f.name })
		switch {
		case f.typ.mismatch != nil:
			return nil, fmt.Errorf("field %s: %w", f.name, f.typ.mismatch)
		case err != nil && isAdded && (!f.hasDefault || f.defaultValue != nil):
			return nil, fmt.Errorf("field %s: %w", f.name, err)
		}
	}
	if !matched && p.ambiguity == nil {
		p.unmatched = b.checkUnmatched(avroFieldNames(t.visibleFields()))
	}
	return p, nil
}

// readRow decodes a record into row. evolves turns on schema evolution, under which a record that needs new or wider
// columns fails with p.outgrown. A record that fills no column is an error, unless partial says that it may list only
// some columns, as the old row of an update may.
func (p *avroRowPlan) readRow(r *avroReader, row []value.Value, evolves, partial bool) error {
	switch {
	case p.unresolved != nil:
		return p.unresolved
	case evolves && p.outgrown != nil:
		return p.outgrown
	case !partial && p.unmatched != nil:
		return p.unmatched
	}
	return p.read(r, row)
}

// avroRowPlans holds a plan for each record type that can be a row in the messages of one schema.
type avroRowPlans map[*avroType]*avroRowPlan

// add plans a record type, or each record type in a union. If t has only one type besides null, and the reader schema
// cannot accept that type, add fails. If it cannot accept one of several types, the error is delayed until a message
// has that type.
func (plans avroRowPlans) add(b *avroBinder, t *avroType) error {
	for _, branch := range t.alternatives() {
		if branch.kind != avroRecord || plans[branch] != nil {
			continue
		}
		plan, err := b.planRow(branch)
		if err != nil && branch == t.nonNullType() {
			return err
		}
		if err != nil {
			plan = &avroRowPlan{unresolved: err}
		}
		plans[branch] = plan
	}
	return nil
}

func notARecordError(t *avroType) error {
	return fmt.Errorf("the row is Avro's %s, and only a record has fields to fill the columns", t)
}
