package config

import (
	"maps"
	"math"
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/internal/option"
	"merger/internal/paimon"
	"merger/internal/sql"
	"merger/internal/suggest"
	"merger/schema"
)

// Fields returns the columns that a scan gives.
func (s *Scan) Fields() schema.Fields {
	if s.System != "" {
		return paimon.SystemTables[s.System].Fields
	}
	return s.Table.Schema.Fields
}

func (s *Scan) relation() relation {
	b := Branch{Scan: s}
	for i, f := range s.Fields() {
		b.Columns = append(b.Columns, expr.Column(i, f.Type))
	}
	return relation{s.Fields(), []Branch{b}}
}

func (p *planner) tableScan(f *sql.From, t *stored) *Scan {
	r := option.NewReader(f.Hints.Map())
	scan := &Scan{Snapshot: r.Int("scan.snapshot-id", f.Version, 1, math.MaxInt64)}
	for _, hint := range f.Hints {
		if hint.Key != "scan.snapshot-id" {
			r.Fail(hint.Key, "a query takes only 'scan.snapshot-id'", "is not supported")
		}
	}
	check(f.Pos, f.Hints, r.Err())
	var err error
	scan.Table, err = paimon.NewTable(t.place.Store, t.place.Folder, t.latest())
	if check(f.Pos, nil, err); f.Version == 0 {
		return scan
	}
	// VERSION AS OF shows the columns that the snapshot had. One that does not exist yet has today's.
	snapshot, err := scan.Table.Snapshot(p.ctx, f.Version)
	check(f.Pos, nil, err)
	for _, past := range t.schemas {
		if snapshot != nil && past.ID == snapshot.SchemaID {
			scan.Table, err = paimon.NewTable(t.place.Store, t.place.Folder, past)
			check(f.Pos, nil, err)
		}
	}
	return scan
}

// systemScan returns nil unless the name is that of a system table, such as t$snapshots.
func (p *planner) systemScan(l lexical, f *sql.From) *Scan {
	name := sql.Name{Pos: f.Name.Pos, Parts: slices.Clone(f.Name.Parts)}
	base, system, found := strings.Cut(name.Last(), "$")
	if !found {
		return nil
	}
	name.Parts[len(name.Parts)-1] = base
	_, t := p.lookUp(name.Pos, p.objectName(l.home, name))
	if t == nil {
		return nil
	}
	if _, known := paimon.SystemTables[system]; !known {
		name.Fail(suggest.Hint(system, slices.Sorted(maps.Keys(paimon.SystemTables))), "the system table $%s is not supported", system)
	}
	scan := p.tableScan(f, t)
	scan.System = system
	return scan
}
