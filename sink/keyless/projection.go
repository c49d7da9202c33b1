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

// projection is the columns that an update writes, in the table's order.
type projection struct {
	columns []int
	// fields has them as they are written: a ROW may have only some of its fields, whose places are then in members.
	fields  schema.Fields
	members [][]int
	narrows bool
	// skips marks those whose files can leave out a row that has not changed.
	skips []bool
}

// project returns the projection that writes at least some parts.
func (d *Draft) project(parts []expr.Part) (p projection) {
	for column, f := range d.fields() {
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
		if !d.splits(f, members) {
			members = nil
		} else {
			whole := f.Type.Fields
			f.Type.Fields = nil
			p.narrows = true
			for _, at := range members {
				f.Type.Fields = append(f.Type.Fields, whole[at])
			}
		}
		p.columns = append(p.columns, column)
		p.fields = append(p.fields, f)
		p.members = append(p.members, members)
		p.skips = append(p.skips, paimon.HomeOf(d.table.Schema, f) == paimon.InBlobFile)
	}
	return p
}

// splits reports whether some fields of a ROW can be written alone. Their paths must be unmistakable.
func (d *Draft) splits(f schema.Field, members []int) bool {
	return d.options.Nested && members[0] >= 0 && len(members) < len(f.Type.Fields) && !slices.ContainsFunc(members, func(at int) bool {
		name := f.Type.Fields[at].Name
		return strings.Contains(f.Name+name, ".") || d.fields().Index(f.Name+"."+name) >= 0
	})
}

// carrying returns a request for some columns, and for those whose stored values the files of a projection must repeat.
func (v *View) carrying(p *projection, wanted []bool) (r request, err error) {
	r.wanted = slices.Clone(wanted)
	for at, column := range p.columns {
		if p.skips[at] {
			continue
		} else if p.fields[at].Type.Blob && wanted[column] && !v.reading.Descriptors {
			return r, fmt.Errorf("the descriptors in %s cannot be changed by what also reads their blobs; use two statements, or 'blob-as-descriptor'", p.fields[at].Name)
		}
		r.wanted[column] = true
		r.copied = append(r.copied, column)
	}
	return r, nil
}

// kept returns what leaves a column of a row as it is.
func (p *projection) kept(at int, row []value.Value) value.Value {
	if p.skips[at] {
		return value.Unchanged
	}
	return row[p.columns[at]]
}

// narrow turns the whole values of the columns into what is written.
func (p *projection) narrow(values []value.Value) []value.Value {
	for at := 0; p.narrows && at < len(values); at++ {
		members := p.members[at]
		if members != nil && values[at].Valid {
			all := values[at].Members(nil)
			for i, member := range members {
				all[i] = all[member]
			}
			values[at] = value.Nest(all[:len(members)])
		}
	}
	return values
}

// ReadIDs returns the ids, by which conflicts are judged, of what some expressions read of a table. Any of them may be nil.
func ReadIDs(fields schema.Fields, expressions ...*expr.Expr) (ids []int) {
	for _, e := range expressions {
		for i := 0; e != nil && i < len(e.Parts); i++ {
			if part := e.Parts[i]; part.Column < len(fields) && part.Field < 0 {
				ids = append(ids, dataevolution.IDs(fields[part.Column])...)
			} else if part.Column < len(fields) {
				ids = append(ids, fields[part.Column].Type.Fields[part.Field].ID)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// partsOf is the reverse of ReadIDs.
func partsOf(fields schema.Fields, ids []int) (parts []expr.Part) {
	for column, f := range fields {
		for at, id := range dataevolution.IDs(f) {
			if f.Type.Kind != schema.Row {
				at = -1
			}
			if slices.Contains(ids, id) {
				parts = append(parts, expr.Part{Column: column, Field: at})
			}
		}
	}
	return parts
}
