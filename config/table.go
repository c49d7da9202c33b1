package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/schema"
)

// merger's layout is the way in which merger writes a table's files, for example as Parquet and in a fixed number of
// buckets. catalog.WithLayout sets the table options that describe it, so that Paimon reads those files correctly.

// createTable plans the CREATE TABLE of a Paimon table. The table lies in a catalog's warehouse, or else is given by
// 'connector' = 'paimon' and a 'path'.
func (p *planner) createTable(s *sql.Create) {
	name := p.objectName(p.current, s.Name)
	_, c := p.namedCatalog(s.Name.Pos, name.catalog)
	s = new(*s)
	s.Options = slices.Concat(c.tableDefaults, s.Options)
	options := s.Options.Map()
	_, hasPath := options["path"]

	var t *stored
	mayCreate := true
	switch {
	case hasPath && options["connector"] == "paimon":
		t = &stored{name: name.name, place: openPath(s, options)}
		mayCreate = strings.EqualFold(options["auto-create"], "true")
		p.remember(&object{Create: s, place: &t.place})
	case hasPath || s.Temporary || options["topic"] != "":
		s.Name.Fail("add 'connector' = 'kafka' or 'filesystem' for a source; "+
			"a stored table is neither TEMPORARY nor has a 'path'", "%s has no 'connector'", s.Name)
	case c.store == nil:
		s.Name.Fail("give --warehouse DIR, or CREATE CATALOG with 'type' = 'paimon' and then USE CATALOG",
			"the table %s has no warehouse to live in", s.Name)
	default:
		p.needDatabase(s.Name.Pos, name.namespace)
		name = p.afterRenames(s.Name.Pos, c, name)
		place := catalog.TableAt(c.store, name.database, checkedName(s.Name.Pos, name.name))
		t = &stored{name: name.database + "." + name.name, place: place}
		if strings.Contains(name.name, "$") {
			s.Name.Fail("rename it", "a $ marks a system table")
		}
	}
	t.schemas = p.schemas(s.Pos, t.place)
	if len(t.schemas) == 0 && !mayCreate {
		s.Name.Fail("add 'auto-create' = 'true'", "there is no table at %s", t.place)
	}
	p.defineTable(s, t, p.writtenDefinition(s, options), !mayCreate)
}

// openPath opens the folder that a table's 'path' names. It removes the options that belong to the store, such as
// credentials, so that the table does not store them.
func openPath(s *sql.Create, options map[string]string) catalog.Place {
	r := option.NewReader(options)
	store, err := storage.Open(options["path"], r)
	if err != nil {
		r.Fail("path", storage.Hint, "cannot be used: %v", err)
	}
	check(s.Pos, s.Options, r.Err())
	for _, key := range r.Asked() {
		delete(options, key)
	}
	return catalog.Place{Store: store, Folder: "."}
}

// writtenDefinition returns the definition that a statement asks for, without the options of merger's layout. The
// definition uses the given map of options, which is changed and not copied.
func (p *planner) writtenDefinition(s *sql.Create, options map[string]string) *schema.Table {
	definition := &schema.Table{Fields: catalog.NumberFields(physicalFields(s)), Options: options, Comment: s.Comment}
	// Paimon also takes the primary key and the partition columns as options.
	columnList := func(idents []sql.Ident, key string) []string {
		if text, isSet := options[key]; isSet && idents == nil {
			idents = identsAt(s.Pos, strings.Split(text, ","))
		}
		resolveColumns(definition.Fields, idents)
		return namesOf(idents)
	}
	definition.PrimaryKey = columnList(s.PrimaryKey, "primary-key")
	definition.PartitionKeys = columnList(s.PartitionKeys, "partition")
	for _, column := range definition.Fields.Indexes(definition.PrimaryKey) {
		definition.Fields[column].Type.NotNull = true
	}
	for _, key := range []string{"primary-key", "partition", "connector", "path", "auto-create", evolvedOption} {
		delete(options, key)
	}
	for _, column := range s.Columns {
		if !isPhysical(column) {
			p.warn(column.Pos, "the column %s is computed or metadata, so the table does not have it", column.Name)
		}
	}
	return definition
}

// createAdopted plans to create the table that an INSERT names, if no such table exists and Session.Adopted is set.
// That field holds the definition of another engine's table, which the command merger adopt copies.
func (p *planner) createAdopted(name sql.Name) {
	adopted := p.Adopted
	if adopted == nil || p.exists(name) {
		return
	}
	p.Adopted = nil
	s := asCreate(name.Pos, adopted)
	s.Name = name
	s.Options = slices.DeleteFunc(s.Options, func(o sql.Option) bool {
		return o.Key == "path" || catalog.CheckEffect(adopted, o.Key) != nil
	})
	p.createTable(s)
	// CREATE TABLE has no syntax for a column's default.
	created := p.findTable(name).latest()
	for i, field := range adopted.Fields {
		created.Fields[i].Default = field.Default
	}
}

// defineTable plans to create a table. If the table exists, it compares the table with the statement instead.
//
// OnlyNames is set if the statement merely gives a name to an existing table at some path. That table keeps all its
// stored options, and the statement need not repeat them.
func (p *planner) defineTable(s *sql.Create, t *stored, written *schema.Table, onlyNames bool) {
	hasOptions := len(written.Options) > 0
	if onlyNames {
		options := maps.Clone(t.latest().Options)
		maps.Copy(options, written.Options)
		written.Options = options
	}
	wanted, overrides := catalog.WithLayout(catalog.WithListedTypes(written, nil))
	for _, key := range withhold(wanted, s.Options) {
		overrides = append(overrides, "'"+key+"' is not stored, since it comes from a variable")
	}
	// A table that is only named may be another engine's, which merger can read but could not write.
	var table *catalog.Table
	if !onlyNames || hasOptions {
		var err error
		table, err = catalog.NewTable(t.name, t.place, wanted)
		check(s.Pos, s.Options, err)
		checkEffects(s.Pos, s.Options, nil, wanted)
	}
	p.warnOfUnusedOptions(s.Pos, wanted)
	if len(t.schemas) > 0 {
		p.declare(declaration{s, t, wanted}, s.IfNotExists || onlyNames)
		return
	}
	p.created[t.place.String()] = true
	what := "create the table " + t.name + ", " + table.Describe()
	change := p.change(s.Pos, t.place, what, p.catalog.AddSchema(t.place, nil, wanted))
	makeFilesFollow(change, nil, table)
	if len(overrides) > 0 {
		p.warn(s.Pos, "the stored options differ from the statement's: %s", strings.Join(overrides, "; "))
	}
}

func (p *planner) warnOfUnusedOptions(at sql.Pos, definition *schema.Table) {
	for _, key := range slices.Sorted(maps.Keys(definition.Options)) {
		if !catalog.Obeys(definition, key) {
			p.noteUnused("'" + key + "'")
		} else if strings.HasSuffix(key, ".default-value") {
			p.warn(at, "'%s' has no effect, as in Paimon; "+
				"CALL sys.alter_column_default_value gives a column a default", key)
		}
	}
}

// writable returns a table that a statement writes. If another engine has defined the table and it has no snapshot yet,
// this plans to give the table merger's layout. The statement's hints (/*+ OPTIONS(…) */) are listed for the warning
// about unused options. A later call of tuned removes those that it uses from that list.
func (p *planner) writable(name sql.Name, hints sql.Options) *catalog.Table {
	for _, hint := range hints {
		if catalog.AffectsRows(hint.Key) {
			hint.Fail("put it in the table's WITH clause", "'%s' cannot be given as a hint", hint.Key)
		}
		p.noteUnused("'" + hint.Key + "'")
	}
	t := p.findTable(name)
	if jobTable := p.tables[t.place.String()]; jobTable != nil {
		return jobTable
	}
	definition, _ := catalog.WithLayout(t.latest())
	table, err := catalog.NewTable(t.name, t.place, definition)
	check(name.Pos, nil, err)
	differences := catalog.Differences(t.latest(), definition)
	if len(differences) == 0 {
		return table
	}
	if p.hasSnapshot(name.Pos, table) {
		name.Fail("write to a new table, which merger adopt can fill from this one",
			"another engine has written or altered %s, and its options do not fit the files that merger writes: %s",
			t.name, strings.Join(differences, "; "))
	}
	if !p.explaining {
		what := "set the storage options of the empty table " + t.name + " to those that merger writes with"
		p.change(name.Pos, t.place, what, p.catalog.AddSchema(t.place, t.schemas, definition))
	}
	return table
}

// tuned returns a table with the options that a statement's hints override for that statement alone, such as the size
// of its files.
func (p *planner) tuned(at sql.Pos, table *catalog.Table, hints sql.Options) *catalog.Table {
	tuned, err := table.WithOverrides(hints.Map())
	check(at, hints, err)
	isUsed := func(quoted string) bool { return table.CanOverride(strings.Trim(quoted, "'")) }
	p.unused = slices.DeleteFunc(p.unused, isUsed)
	return tuned
}
