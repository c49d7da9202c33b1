package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/schema"
)

func isPhysical(c sql.Column) bool { return c.Expr == nil && c.MetadataKey == "" }

func physicalFields(s *sql.Create) (fields schema.Fields) {
	for _, c := range s.Columns {
		if isPhysical(c) {
			fields = append(fields, schema.Field{Name: c.Name, Type: c.Type, Comment: c.Comment})
		}
	}
	return fields
}

func namesOf(idents []sql.Ident) (names []string) {
	for _, ident := range idents {
		names = append(names, ident.Name)
	}
	return names
}

func identsAt(at sql.Pos, names []string) (idents []sql.Ident) {
	for _, name := range names {
		idents = append(idents, sql.Ident{Pos: at, Name: strings.TrimSpace(name)})
	}
	return idents
}

// resolveColumns returns the positions of distinct columns.
func resolveColumns(fields schema.Fields, idents []sql.Ident) []int {
	columns := fields.Indexes(namesOf(idents))
	for i, ident := range idents {
		if columns[i] < 0 {
			ident.Fail(suggest.Hint(ident.Name, fields.Names()), "the table has no stored column %s", ident.Name)
		} else if slices.Contains(columns[:i], columns[i]) {
			ident.Fail("list it once", "the column %s is named twice", ident.Name)
		}
	}
	return columns
}

func checkColumnNames(s *sql.Create) {
	for i, c := range s.Columns {
		if slices.ContainsFunc(s.Columns[:i], func(other sql.Column) bool { return other.Name == c.Name }) {
			c.Fail("rename one", "there are two columns named %s", c.Name)
		}
	}
	resolveColumns(physicalFields(s), s.PrimaryKey)
	resolveColumns(physicalFields(s), s.PartitionKeys)
}

// asCreate returns the statement that would define a stored table.
func asCreate(at sql.Pos, d *schema.Table) *sql.Create {
	s := &sql.Create{Pos: at, Comment: d.Comment, PrimaryKey: identsAt(at, d.PrimaryKey), PartitionKeys: identsAt(at, d.PartitionKeys)}
	for _, f := range d.Fields {
		s.Columns = append(s.Columns, sql.Column{Ident: sql.Ident{Pos: at, Name: f.Name}, Type: f.Type, Comment: f.Comment})
	}
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		s.Options = append(s.Options, sql.Option{Pos: at, Key: key, Value: d.Options[key]})
	}
	return s
}

// expandLike returns the statement with what its LIKE clause brings.
func (p *planner) expandLike(s *sql.Create) *sql.Create {
	if s.Like == nil {
		return s
	}
	o, t := p.find(p.current, s.Like.Source)
	if t != nil {
		o = &object{Create: asCreate(s.Like.Source.Pos, t.latest())}
	} else if o.Object == sql.View {
		s.Like.Source.Fail("name a table or a source", "LIKE cannot copy a view")
	}
	takes := func(feature string) bool { return s.Like.Modes[feature] != "EXCLUDING" }
	inherited := slices.DeleteFunc(slices.Clone(o.Columns), func(c sql.Column) bool {
		feature := "GENERATED"
		if c.MetadataKey != "" {
			feature = "METADATA"
		}
		redefined := slices.ContainsFunc(s.Columns, func(own sql.Column) bool { return own.Name == c.Name })
		return !isPhysical(c) && (!takes(feature) || (redefined && s.Like.Modes[feature] == "OVERWRITING"))
	})
	merged := *s
	merged.Columns = append(inherited, s.Columns...)
	if takes("OPTIONS") {
		merged.Options = slices.Concat(o.Options, s.Options)
	}
	if takes("CONSTRAINTS") && s.PrimaryKey == nil {
		merged.PrimaryKey = o.PrimaryKey
	}
	if takes("PARTITIONS") && s.PartitionKeys == nil {
		merged.PartitionKeys = o.PartitionKeys
	}
	return &merged
}

// definition returns what a statement stores, before merger's layout.
func (p *planner) definition(s *sql.Create, options map[string]string) *schema.Table {
	d := &schema.Table{Fields: catalog.NumberFields(physicalFields(s)), Options: options, Comment: s.Comment}
	// Paimon also takes the two lists as options.
	list := func(idents []sql.Ident, key string) []string {
		if text, set := options[key]; set && idents == nil {
			idents = identsAt(s.Pos, strings.Split(text, ","))
		}
		delete(options, key)
		resolveColumns(d.Fields, idents)
		return namesOf(idents)
	}
	d.PrimaryKey, d.PartitionKeys = list(s.PrimaryKey, "primary-key"), list(s.PartitionKeys, "partition")
	for _, column := range d.Fields.Indexes(d.PrimaryKey) {
		d.Fields[column].Type.NotNull = true
	}
	for _, key := range []string{"connector", "path", "auto-create", evolvedOption} {
		delete(options, key)
	}
	for _, c := range s.Columns {
		if !isPhysical(c) {
			p.warn(c.Pos, "the column %s is computed or metadata, so the table does not have it", c.Name)
		}
	}
	return d
}

func (p *planner) createTable(s *sql.Create) {
	n := p.objectName(p.current, s.Name)
	_, c := p.namedCatalog(s.Name.Pos, n.catalog)
	s = new(*s)
	s.Options = slices.Concat(c.tableDefaults, s.Options)
	options := s.Options.Map()
	t := &stored{name: n.database + "." + n.name}
	creates := true
	switch location, byPath := options["path"]; {
	case byPath && options["connector"] == "paimon":
		r := option.NewReader(options)
		store, err := storage.Open(location, r)
		if err != nil {
			r.Fail("path", storage.Hint, "cannot be used: %v", err)
		}
		check(s.Pos, s.Options, r.Err())
		for _, key := range r.Asked() {
			delete(options, key)
		}
		t.name = n.name
		t.place = catalog.Place{Store: store, Folder: "."}
		creates = strings.EqualFold(options["auto-create"], "true")
		p.remember(&object{Create: s, place: &t.place})
	case byPath || s.Temporary || options["topic"] != "":
		s.Name.Fail("add 'connector' = 'kafka' or 'filesystem' for a source; a stored table is neither TEMPORARY nor has a 'path'",
			"%s has no 'connector'", s.Name)
	case c.store == nil:
		s.Name.Fail("give --warehouse DIR, or CREATE CATALOG with 'type' = 'paimon' and then USE CATALOG",
			"the table %s has no warehouse to live in", s.Name)
	default:
		t.place = catalog.TableAt(p.needDatabase(s.Name.Pos, n.namespace).store, n.database, checkedName(s.Name.Pos, n.name))
		if strings.Contains(n.name, "$") {
			s.Name.Fail("rename it", "a $ marks a system table")
		}
	}
	var err error
	t.schemas, err = p.catalog.Schemas(p.ctx, t.place)
	check(s.Pos, nil, err)
	if len(t.schemas) == 0 && !creates {
		s.Name.Fail("add 'auto-create' = 'true'", "there is no table at %s", t.place)
	}
	p.defineTable(s, t, p.definition(s, options), !creates)
}

// createAdopted gives the table of a name the adopted definition, if the script has none for it.
func (p *planner) createAdopted(name sql.Name) {
	if o, t := p.lookUp(name.Pos, p.objectName(p.current, name)); o != nil || t != nil || p.Adopted == nil {
		return
	}
	s := asCreate(name.Pos, p.Adopted)
	d := p.Adopted
	s.Name = name
	p.Adopted = nil
	s.Options = slices.DeleteFunc(s.Options, func(o sql.Option) bool {
		return o.Key == "path" || catalog.CheckEffect(d, o.Key) != nil
	})
	p.createTable(s)
	for i, f := range d.Fields {
		p.findTable(name).latest().Fields[i].Default = f.Default
	}
}

// defineTable creates a table, or compares the stored one with its definition.
func (p *planner) defineTable(s *sql.Create, t *stored, written *schema.Table, storedStands bool) {
	hasOptions := len(written.Options) > 0
	if storedStands {
		// A table that is given by its path has its stored options, whichever of them the statement repeats.
		options := maps.Clone(t.latest().Options)
		maps.Copy(options, written.Options)
		written.Options = options
	}
	wanted, overrides := catalog.WithLayout(catalog.WithListedTypes(written, nil))
	for _, key := range withhold(wanted, s.Options) {
		overrides = append(overrides, "'"+key+"' is not stored, since it comes from a variable")
	}
	var table *catalog.Table
	if !storedStands || hasOptions {
		var err error
		table, err = catalog.NewTable(t.name, t.place, wanted)
		check(s.Pos, s.Options, err)
		checkEffects(s.Pos, s.Options, nil, wanted)
	}
	for _, key := range slices.Sorted(maps.Keys(wanted.Options)) {
		if !catalog.Obeys(wanted, key) {
			p.noteUnused("'" + key + "'")
		} else if strings.HasSuffix(key, ".default-value") {
			p.warn(s.Pos, "'%s' has no effect, as in Paimon; CALL sys.alter_column_default_value gives a column a default", key)
		}
	}
	if len(t.schemas) == 0 {
		what := "create the table " + t.name + ", " + table.Describe()
		p.created[t.place.String()] = true
		settle(p.change(s.Pos, t.place, what, p.catalog.AddSchema(t.place, nil, wanted)), nil, table)
		if len(overrides) > 0 {
			p.warn(s.Pos, "for merger's layout, %s", strings.Join(overrides, "; "))
		}
		return
	}
	p.declare(declaration{s, t, wanted}, s.IfNotExists || storedStands)
}

// tuned returns a writable table for one statement, whose hints may override options of a table without a key.
func (p *planner) tuned(at sql.Pos, table *catalog.Table, hints sql.Options) *catalog.Table {
	tuned, err := table.Tuned(hints.Map())
	check(at, hints, err)
	p.unused = slices.DeleteFunc(p.unused, func(what string) bool { return table.Tunes(strings.Trim(what, "'")) })
	return tuned
}

// writable opens a table for writing. An empty one that another engine defined is given merger's layout.
func (p *planner) writable(name sql.Name, hints sql.Options) *catalog.Table {
	for _, hint := range hints {
		if catalog.DecidesRows(hint.Key) {
			hint.Fail("put it in the table's WITH clause", "'%s' cannot be given as a hint", hint.Key)
		}
		p.noteUnused("'" + hint.Key + "'")
	}
	t := p.findTable(name)
	if table := p.tables[t.place.String()]; table != nil {
		return table
	}
	definition, _ := catalog.WithLayout(t.latest())
	table, err := catalog.NewTable(t.name, t.place, definition)
	check(name.Pos, nil, err)
	if differences := catalog.Differences(t.latest(), definition); len(differences) > 0 {
		snapshot, err := table.LatestSnapshot(p.ctx)
		check(name.Pos, nil, err)
		if snapshot != nil {
			name.Fail("write to a new table, which merger adopt can fill from this one", "another engine has written or altered %s, and its layout is not merger's: %s",
				t.name, strings.Join(differences, "; "))
		}
		if !p.explaining {
			p.change(name.Pos, t.place, "give the empty table "+t.name+" merger's layout", p.catalog.AddSchema(t.place, t.schemas, definition))
		}
	}
	return table
}
