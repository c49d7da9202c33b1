package config

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/keyless"
)

// Fields returns the columns that a scan gives.
func (s *Scan) Fields() schema.Fields {
	if s.System != "" {
		return paimon.SystemTables[s.System].Fields
	} else if s.hasRowIDs() {
		return slices.Concat(s.Table.Schema.Fields, keyless.Tracking)
	}
	return s.Table.Schema.Fields
}

func (s *Scan) hasRowIDs() bool {
	return s.System == "" && option.NewReader(s.Table.Schema.Options).Bool("data-evolution.enabled")
}

func (s *Scan) relation() relation {
	b := Branch{Scan: s}
	for i, f := range s.Fields() {
		b.Columns = append(b.Columns, expr.Column(i, f.Type))
	}
	r := relation{fields: s.Fields(), branches: []Branch{b}}
	if s.hasRowIDs() {
		r.hidden = len(keyless.Tracking)
	}
	return r
}

func (p *planner) tableScan(f *sql.From, t *stored) *Scan {
	scan := &Scan{At: p.version(f)}
	var err error
	scan.Table, err = paimon.NewTable(t.place.Store, t.place.Folder, hinted(f, t.latest()))
	check(f.Pos, nil, err)
	if f.Version == nil && f.Time == nil {
		return scan
	}
	// AS OF shows the columns that the snapshot had. One that does not exist yet has today's.
	snapshot, _ := scan.At.Find(p.ctx, scan.Table)
	for _, past := range t.schemas {
		if snapshot != nil && past.ID == snapshot.SchemaID {
			scan.Table, err = paimon.NewTable(t.place.Store, t.place.Folder, hinted(f, past))
			check(f.Pos, nil, err)
		}
	}
	return scan
}

// hinted returns a definition with the options by which a FROM changes how it is read.
func hinted(f *sql.From, d *schema.Table) *schema.Table {
	r := option.NewReader(f.Hints.Map())
	dataevolution.ParseReading(r)
	check(f.Pos, f.Hints, r.Err())
	d = new(*d)
	d.Options = maps.Clone(d.Options)
	for _, hint := range f.Hints {
		if catalog.IsReadOption(hint.Key) {
			d.Options[hint.Key] = hint.Value
		}
	}
	return d
}

// version reads which snapshot a FROM asks for.
func (p *planner) version(f *sql.From) (v paimon.Version) {
	written := slices.DeleteFunc(slices.Clone(f.Hints), func(o sql.Option) bool { return catalog.IsReadOption(o.Key) })
	if f.Version != nil {
		written = append(written, *f.Version)
	}
	if f.Time != nil {
		scope := &expr.Scope{Session: p.obeyed.Session}
		moment, _ := scope.Cast(f.Pos, scope.Bind(f.Time), instantType).AsConstant()
		if !moment.Valid {
			f.Time.Position().Fail("write AS OF TIMESTAMP '2026-01-31 08:00:00'", "the time must be a constant")
		}
		written = append(written, sql.Option{Pos: f.Pos, Key: "scan.timestamp-millis", Value: strconv.FormatInt(max(0, moment.N), 10)})
	}
	r := option.NewReader(written.Map())
	v.ID = r.Int("scan.snapshot-id", 0, 1, math.MaxInt64)
	v.Tag = r.String("scan.tag-name", "")
	if text, set := r.Lookup("scan.version"); set && strings.Trim(text, "0123456789") == "" {
		v.ID = r.Int("scan.version", 0, 1, math.MaxInt64)
	} else if set {
		v.Tag = text
	}
	if r.Has("scan.timestamp-millis") {
		v.Time = time.UnixMilli(r.Int("scan.timestamp-millis", 0, 0, math.MaxInt64))
	}
	if r.Has("scan.timestamp") {
		v.Time = p.moment(r, "scan.timestamp")
	}
	for i, o := range written {
		if !slices.Contains(r.Asked(), o.Key) || i > 0 {
			r.Fail(o.Key, "a query takes one of 'scan.snapshot-id', 'scan.tag-name', 'scan.timestamp' and 'scan.timestamp-millis'", "is not supported here")
		}
	}
	check(f.Pos, written, r.Err())
	checkedName(f.Pos, v.Tag)
	return v
}

var instantType = schema.Type{Kind: schema.TimestampLTZ, Precision: 3}

// moment reads an option that is a time in the session's zone.
func (p *planner) moment(r *option.Reader, key string) time.Time {
	text := r.String(key, "")
	v, ok := p.obeyed.Parse(text, &instantType)
	if !ok {
		r.Fail(key, "write it as 2026-01-31 08:00:00", "cannot be %s", value.Excerpt(text))
	}
	return v.Time()
}

// rowTracking is the system table that is the table itself, with its row ids.
const rowTracking = "row_tracking"

// systemRelation reports false unless the name is that of a system table, such as t$snapshots.
func (p *planner) systemRelation(l lexical, f *sql.From) (r relation, is bool) {
	name := sql.Name{Pos: f.Name.Pos, Parts: slices.Clone(f.Name.Parts)}
	base, system, found := strings.Cut(name.Last(), "$")
	if !found {
		return r, false
	}
	name.Parts[len(name.Parts)-1] = base
	_, t := p.lookUp(name.Pos, p.objectName(l.home, name))
	if t == nil {
		return r, false
	}
	if known := append(slices.Sorted(maps.Keys(paimon.SystemTables)), rowTracking); !slices.Contains(known, system) {
		name.Fail(suggest.Hint(system, known), "the system table $%s is not supported", system)
	}
	scan := p.tableScan(f, t)
	if system != rowTracking {
		scan.System = system
	} else if !scan.hasRowIDs() {
		name.Fail("only a table with 'data-evolution.enabled' = 'true' has one", "%s has no $%s", t.name, rowTracking)
	}
	r = scan.relation()
	r.hidden = 0
	return r, true
}
