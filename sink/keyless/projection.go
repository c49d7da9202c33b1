package keyless

import (
	"fmt"
	"slices"
	"strings"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// projection is the columns of a file that an update writes. Each slice has one entry for each of those columns, in the
// table's order. An index into the slices is called a place.
type projection struct {
	// columns holds the columns' indexes in the table.
	columns []int
	// fields holds the columns as they are written. A ROW may be written with only some of its fields.
	fields schema.Fields
	// members holds, for such a ROW, the indexes that the written fields have in the whole ROW. The entry is nil for a
	// column that is written whole.
	members [][]int
	// isSparse marks the columns whose files can leave out the rows that have not changed. Blob files can.
	isSparse []bool
	// hasPartialRow is set if any entry of members is not nil.
	hasPartialRow bool
}

// project returns the smallest projection that writes some columns, or fields of ROW columns.
func (d *Draft) project(parts []expr.Part) projection {
	var p projection
	for column, field := range d.fields() {
		var members []int
		for _, part := range parts {
			if part.Column == column {
				members = append(members, part.Field)
			}
		}
		if members == nil {
			continue
		}
		slices.Sort(members)
		members = slices.Compact(members)
		if d.canWriteAlone(field, members) {
			whole := field.Type.Fields
			field.Type.Fields = nil
			for _, member := range members {
				field.Type.Fields = append(field.Type.Fields, whole[member])
			}
			p.hasPartialRow = true
		} else {
			members = nil
		}
		p.columns = append(p.columns, column)
		p.fields = append(p.fields, field)
		p.members = append(p.members, members)
		p.isSparse = append(p.isSparse, paimon.FileKindOf(d.table.Schema, field) == paimon.InBlobFile)
	}
	return p
}

// canWriteAlone reports whether some fields of a ROW column can be written without its other fields. The members are
// sorted, and -1 stands for the whole column. A file names such a field as "column.field", which must be unambiguous.
func (d *Draft) canWriteAlone(column schema.Field, members []int) bool {
	if !d.options.Nested || members[0] < 0 || len(members) == len(column.Type.Fields) {
		return false
	}
	return !slices.ContainsFunc(members, func(member int) bool {
		name := column.Type.Fields[member].Name
		return strings.Contains(column.Name+name, ".") || d.fields().Index(column.Name+"."+name) >= 0
	})
}

// requestFor returns the request that reads the wanted columns, and also the projection's columns whose stored values
// must be copied into the new file, for the rows that do not change.
func (v *View) requestFor(p *projection, wanted []bool) (request, error) {
	r := request{wanted: slices.Clone(wanted)}
	for place, column := range p.columns {
		if p.isSparse[place] {
			continue
		}
		// One read cannot give both a blob and its descriptor, the reference to the blob that the column stores.
		if field := &p.fields[place]; field.Type.Blob && wanted[column] && !v.readOptions.Descriptors {
			return r, fmt.Errorf("the descriptors in %s cannot be changed by a statement that also reads their blobs; "+
				"use two statements, or 'blob-as-descriptor'", field.Name)
		}
		r.wanted[column] = true
		r.copied = append(r.copied, column)
	}
	return r, nil
}

// unchanged returns the value to write at a place, so that the column keeps the value that it has in a stored row.
func (p *projection) unchanged(place int, stored []value.Value) value.Value {
	if p.isSparse[place] {
		return value.Unchanged
	}
	return stored[p.columns[place]]
}

// narrow removes from each ROW among values the fields that are not written. It changes values in place.
func (p *projection) narrow(values []value.Value) []value.Value {
	if !p.hasPartialRow {
		return values
	}
	for place, members := range p.members {
		if members == nil || !values[place].Valid {
			continue
		}
		all := values[place].Members(nil)
		for i, member := range members {
			all[i] = all[member]
		}
		values[place] = value.Nest(all[:len(members)])
	}
	return values
}

// ReadIDs returns the field ids of the columns, or fields of ROW columns, that some expressions read. These ids decide
// whether an update conflicts with another writer's commit. Any of the expressions may be nil.
func ReadIDs(fields schema.Fields, expressions ...*expr.Expr) []int {
	var ids []int
	for _, expression := range expressions {
		if expression == nil {
			continue
		}
		for _, part := range expression.Parts {
			switch {
			case part.Column >= len(fields): // Such as _ROW_ID, which is no column of the table.
			case part.Field < 0:
				ids = append(ids, dataevolution.FieldIDs(fields[part.Column])...)
			default:
				ids = append(ids, fields[part.Column].Type.Fields[part.Field].ID)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// partsOf returns the columns, or fields of ROW columns, that have some field ids.
func partsOf(fields schema.Fields, ids []int) []expr.Part {
	var parts []expr.Part
	for column, field := range fields {
		for member, id := range dataevolution.FieldIDs(field) {
			if field.Type.Kind != schema.Row {
				member = -1
			}
			if slices.Contains(ids, id) {
				parts = append(parts, expr.Part{Column: column, Field: member})
			}
		}
	}
	return parts
}
