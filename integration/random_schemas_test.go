package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// randomTable makes random changes to a table's schema and rows. It remembers all events, from which it can compute the
// rows that the table must have.
type randomTable struct {
	*lake
	random *rand.Rand
	name   string
	// sequence is the column that orders the table's only sequence group.
	sequence *schemaField
	// columns holds the members of that group, which are all other columns but the key.
	columns []*schemaField
	// namesUsed counts the names given to fields, so that each new name is unique.
	namesUsed int
	// events holds every event, by key and then by sequence.
	events map[int]map[int]fieldValues
	// script holds the statements that have run, for the log of a failed test.
	script []string
}

// newField returns a field of a random type. The depth is 0 for a column; types nest at most two levels deep.
func (r *randomTable) newField(depth int) *schemaField {
	r.namesUsed++
	scalarTypes := slices.Sorted(maps.Keys(widenings))
	f := &schemaField{name: fmt.Sprint("c", r.namesUsed), typ: scalarTypes[r.random.IntN(len(scalarTypes))]}
	draw := r.random.IntN(6)
	if depth < 2 && draw < 3 {
		f.typ = []string{"ROW", "ARRAY", "MAP"}[draw]
		f.children = []*schemaField{r.newField(depth + 1)}
		f.children[0].name = []string{f.children[0].name, "element", "`value`"}[draw]
		if draw == 0 {
			f.children = append(f.children, r.newField(depth+1))
		}
	}
	return f
}

// run runs statements as a job, in which $t stands for the table's name.
func (r *randomTable) run(statements string) {
	r.script = append(r.script, statements)
	r.merger("run", r.write("step.sql", strings.ReplaceAll(statements, "$t", r.name)))
}

// addColumn adds a column of a random type and with a random aggregate function to the sequence group.
func (r *randomTable) addColumn() {
	f := r.newField(0)
	f.function = []string{"", "first_value", "last_non_null_value"}[r.random.IntN(3)]
	switch {
	case f.typ == "ARRAY" && r.random.IntN(2) == 0:
		f.function = "collect"
	case f.typ == "INT", f.typ == "DECIMAL(6, 0)":
		f.function = "sum"
	}
	r.columns = append(r.columns, f)
	members := []string{r.sequence.name}
	for _, c := range r.columns {
		members = append(members, c.name)
	}
	options := fmt.Sprintf("'fields.%s.sequence-group' = '%s'", r.sequence.name, strings.Join(members, ","))
	if f.function != "" {
		options += fmt.Sprintf(", 'fields.%s.aggregate-function' = '%s'", f.name, f.function)
	}
	place := []string{"", " FIRST", " AFTER id"}[r.random.IntN(3)]
	r.run(fmt.Sprintf("ALTER TABLE $t ADD %s %s%s; ALTER TABLE $t SET (%s)", f.name, f.sqlType(), place, options))
}

// change renames, drops, extends or widens a random field, at any depth.
func (r *randomTable) change() {
	siblings := &r.columns
	at := r.random.IntN(len(r.columns))
	f := r.columns[at]
	path := r.columns[at].name
	canRename := true
	if r.random.IntN(8) == 0 {
		siblings = &[]*schemaField{r.sequence}
		f = r.sequence
		path = r.sequence.name
	}
	// Descend to a random depth. The element of an ARRAY and the value of a MAP cannot be renamed.
	for f.children != nil && r.random.IntN(4) > 0 {
		siblings = &f.children
		at = r.random.IntN(len(f.children))
		canRename = f.typ == "ROW"
		f = f.children[at]
		path += "." + f.name
	}
	draw := r.random.IntN(6)
	switch {
	case draw == 0 && canRename:
		r.namesUsed++
		f.name = fmt.Sprint("r", r.namesUsed)
		r.run("ALTER TABLE $t RENAME " + path + " TO " + f.name)
	case draw == 1 && len(*siblings) > 1:
		*siblings = slices.Delete(*siblings, at, at+1)
		r.run("ALTER TABLE $t DROP " + path)
	case f.typ == "ROW":
		f.children = append(f.children, r.newField(1))
		r.run("ALTER TABLE $t MODIFY " + path + " " + f.sqlType())
	case widenings[f.typ] != nil:
		f.typ = widenings[f.typ][r.random.IntN(len(widenings[f.typ]))]
		r.run("ALTER TABLE $t MODIFY " + path + " " + f.typ)
	}
}

// literal draws a random value for a field and its children, records the value in event, and returns it as SQL text.
func (r *randomTable) literal(f *schemaField, event fieldValues) string {
	event[f] = r.random.IntN(10)
	if event[f] == 0 {
		return "CAST(NULL AS " + f.sqlType() + ")"
	}
	var inner []string
	for _, c := range f.children {
		inner = append(inner, r.literal(c, event))
	}
	switch f.typ {
	case "ROW":
		return "ROW(" + strings.Join(inner, ", ") + ")"
	case "ARRAY":
		return "ARRAY[" + inner[0] + "]"
	case "MAP":
		return "MAP['k', " + inner[0] + "]"
	case "DATE", "TIMESTAMP(3)", "TIMESTAMP(6)", "TIMESTAMP(9)":
		return fmt.Sprintf("CAST(DATE '2026-01-0%d' AS %s)", event[f], f.typ)
	}
	return fmt.Sprintf("CAST(%d AS %s)", event[f], f.typ)
}

// insert commits four random events. No two events of a key have the same sequence.
func (r *randomTable) insert() {
	names := []string{"id", r.sequence.name}
	rows := []string{}
	for _, c := range r.columns {
		names = append(names, c.name)
	}
	for range 4 {
		key := r.random.IntN(6)
		sequence := r.random.IntN(100)
		event := fieldValues{}
		if r.events[key] == nil {
			r.events[key] = map[int]fieldValues{}
		}
		for r.events[key][sequence] != nil {
			sequence++
		}
		values := []string{fmt.Sprint(key), fmt.Sprintf("CAST(%d AS %s)", sequence, r.sequence.typ)}
		for _, c := range r.columns {
			values = append(values, r.literal(c, event))
		}
		r.events[key][sequence] = event
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	r.run("INSERT INTO $t (" + strings.Join(names, ", ") + ") VALUES " + strings.Join(rows, ", "))
}

// rows returns the rows that the table must have, as JSON lines.
func (r *randomTable) rows() (rows []string) {
	for key, bySeq := range r.events {
		row := map[string]any{"id": key}
		var events []fieldValues
		for _, sequence := range slices.Sorted(maps.Keys(bySeq)) {
			events = append(events, bySeq[sequence])
			row[r.sequence.name] = jsonValue(r.sequence.typ, sequence)
		}
		for _, c := range r.columns {
			row[c.name] = c.merged(events)
		}
		data, err := json.Marshal(row)
		r.must(err)
		rows = append(rows, string(data))
	}
	return rows
}

// changeTableAtRandom creates a table and applies 40 random steps to it, each in a new process. It checks the rows that
// merger then reads, and returns the table's name and the right rows.
func changeTableAtRandom(l *lake, seed uint64) (table string, rows []string) {
	r := &randomTable{
		lake:     l,
		random:   rand.New(rand.NewPCG(seed, 6)),
		name:     fmt.Sprint("t", seed),
		sequence: &schemaField{name: "s", typ: "INT"},
		events:   map[int]map[int]fieldValues{},
	}
	r.run("CREATE TABLE $t (id INT PRIMARY KEY NOT ENFORCED, s INT) " +
		"WITH ('bucket' = '2', 'merge-engine' = 'partial-update', 'fields.s.sequence-group' = 's')")
	for step := range 40 {
		draw := r.random.IntN(16)
		switch {
		case step < 3, draw < 2:
			r.addColumn()
		case draw < 7:
			r.insert()
		case draw == 7:
			r.run("CALL sys.compact('default.$t')")
		case draw == 8:
			r.must(os.RemoveAll(r.state))
		default:
			r.change()
		}
	}
	rows = r.rows()
	if !sameRows(l.T, r.name, l.sql("SELECT * FROM "+r.name), rows) {
		l.Log(strings.Join(r.script, ";\n"))
	}
	return r.name, rows
}

var randomTableCount = flag.Uint64("evolutions", 10, "how many tables to change at random")

func TestRandomSchemaChanges(t *testing.T) {
	t.Parallel()
	for seed := range *randomTableCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			changeTableAtRandom(newLake(t), seed)
		})
	}
}
