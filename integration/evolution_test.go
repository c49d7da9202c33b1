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

// widenings lists the types that each can become. Every value in this test is a small whole number in some spelling.
var widenings = map[string][]string{
	"TINYINT": {"INT", "FLOAT"}, "INT": {"BIGINT", "DOUBLE", "DECIMAL(12, 1)"}, "BIGINT": {"DECIMAL(24, 3)"}, "FLOAT": {"DOUBLE"},
	"DECIMAL(6, 0)": {"DECIMAL(12, 1)"}, "DECIMAL(12, 1)": {"DECIMAL(24, 3)"}, "VARCHAR(5)": {"STRING"},
	"DATE": {"TIMESTAMP(3)"}, "TIMESTAMP(3)": {"TIMESTAMP(6)", "TIMESTAMP(9)"},
}

// part is a column, or something inside one. Its pointer is its identity, as a field id is.
type part struct {
	name, typ, function string
	children            []*part
}

func (p *part) spell() string {
	var inner []string
	for _, c := range p.children {
		inner = append(inner, c.spell())
		if p.typ == "ROW" {
			inner[len(inner)-1] = c.name + " " + c.spell()
		}
	}
	if inner == nil {
		return p.typ
	}
	return strings.Replace(p.typ+"<", "MAP<", "MAP<STRING, ", 1) + strings.Join(inner, ", ") + ">"
}

// evolver changes a table at random, and keeps the events that it has been given.
type evolver struct {
	*lake
	random  *rand.Rand
	name    string
	seq     *part
	columns []*part
	names   int
	// events holds a number for each part that an event has set, by key and sequence.
	events map[int]map[int]map[*part]int
	script []string
}

func (e *evolver) newPart(depth int) *part {
	e.names++
	p := &part{name: fmt.Sprint("c", e.names), typ: slices.Sorted(maps.Keys(widenings))[e.random.IntN(len(widenings))]}
	if draw := e.random.IntN(6); depth < 2 && draw < 3 {
		p.typ = []string{"ROW", "ARRAY", "MAP"}[draw]
		p.children = []*part{e.newPart(depth + 1)}
		p.children[0].name = []string{p.children[0].name, "element", "`value`"}[draw]
		if draw == 0 {
			p.children = append(p.children, e.newPart(depth+1))
		}
	}
	return p
}

func (e *evolver) run(statements string) {
	e.script = append(e.script, statements)
	e.merger("run", e.write("step.sql", strings.ReplaceAll(statements, "$t", e.name)))
}

func (e *evolver) addColumn() {
	p := e.newPart(0)
	p.function = []string{"", "first_value", "last_non_null_value"}[e.random.IntN(3)]
	switch {
	case p.typ == "ARRAY" && e.random.IntN(2) == 0:
		p.function = "collect"
	case p.typ == "INT", p.typ == "DECIMAL(6, 0)":
		p.function = "sum"
	}
	e.columns = append(e.columns, p)
	members := []string{e.seq.name}
	for _, c := range e.columns {
		members = append(members, c.name)
	}
	options := fmt.Sprintf("'fields.%s.sequence-group' = '%s'", e.seq.name, strings.Join(members, ","))
	if p.function != "" {
		options += fmt.Sprintf(", 'fields.%s.aggregate-function' = '%s'", p.name, p.function)
	}
	e.run(fmt.Sprintf("ALTER TABLE $t ADD %s %s%s; ALTER TABLE $t SET (%s)", p.name, p.spell(), []string{"", " FIRST", " AFTER id"}[e.random.IntN(3)], options))
}

// change does something to a part at any depth.
func (e *evolver) change() {
	siblings := &e.columns
	at := e.random.IntN(len(e.columns))
	p := e.columns[at]
	path := e.columns[at].name
	named := true
	if e.random.IntN(8) == 0 {
		siblings = &[]*part{e.seq}
		p = e.seq
		path = e.seq.name
	}
	for p.children != nil && e.random.IntN(4) > 0 {
		siblings = &p.children
		at = e.random.IntN(len(p.children))
		named = p.typ == "ROW"
		p, path = p.children[at], path+"."+p.children[at].name
	}
	switch draw := e.random.IntN(6); {
	case draw == 0 && named:
		e.names++
		p.name = fmt.Sprint("r", e.names)
		e.run("ALTER TABLE $t RENAME " + path + " TO " + p.name)
	case draw == 1 && len(*siblings) > 1:
		*siblings = slices.Delete(*siblings, at, at+1)
		e.run("ALTER TABLE $t DROP " + path)
	case p.typ == "ROW":
		p.children = append(p.children, e.newPart(1))
		e.run("ALTER TABLE $t MODIFY " + path + " " + p.spell())
	case widenings[p.typ] != nil:
		p.typ = widenings[p.typ][e.random.IntN(len(widenings[p.typ]))]
		e.run("ALTER TABLE $t MODIFY " + path + " " + p.typ)
	}
}

// literal draws a value for a part, notes its numbers, and returns it in SQL.
func (e *evolver) literal(p *part, event map[*part]int) string {
	event[p] = e.random.IntN(10)
	if event[p] == 0 {
		return "CAST(NULL AS " + p.spell() + ")"
	}
	var inner []string
	for _, c := range p.children {
		inner = append(inner, e.literal(c, event))
	}
	switch p.typ {
	case "ROW":
		return "ROW(" + strings.Join(inner, ", ") + ")"
	case "ARRAY":
		return "ARRAY[" + inner[0] + "]"
	case "MAP":
		return "MAP['k', " + inner[0] + "]"
	case "DATE", "TIMESTAMP(3)", "TIMESTAMP(6)", "TIMESTAMP(9)":
		return fmt.Sprintf("CAST(DATE '2026-01-0%d' AS %s)", event[p], p.typ)
	}
	return fmt.Sprintf("CAST(%d AS %s)", event[p], p.typ)
}

func (e *evolver) insert() {
	names := []string{"id", e.seq.name}
	rows := []string{}
	for _, c := range e.columns {
		names = append(names, c.name)
	}
	for range 4 {
		key := e.random.IntN(6)
		seq := e.random.IntN(100)
		event := map[*part]int{}
		if e.events[key] == nil {
			e.events[key] = map[int]map[*part]int{}
		}
		for e.events[key][seq] != nil {
			seq++
		}
		values := []string{fmt.Sprint(key), fmt.Sprintf("CAST(%d AS %s)", seq, e.seq.typ)}
		for _, c := range e.columns {
			values = append(values, e.literal(c, event))
		}
		e.events[key][seq] = event
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	e.run("INSERT INTO $t (" + strings.Join(names, ", ") + ") VALUES " + strings.Join(rows, ", "))
}

// show returns a number as the JSON of a type.
func show(typ string, n int) any {
	var precision, scale int
	switch _, notDecimal := fmt.Sscanf(typ, "DECIMAL(%d, %d)", &precision, &scale); {
	case notDecimal == nil:
		return fmt.Sprintf("%.*f", scale, float64(n))
	case typ == "DATE":
		return fmt.Sprint("2026-01-0", n)
	case strings.HasPrefix(typ, "TIMESTAMP"):
		return fmt.Sprint("2026-01-0", n, "T00:00:00.", strings.Repeat("0", int(typ[10]-'0')))
	case typ == "STRING", typ == "VARCHAR(5)":
		return fmt.Sprint(n)
	}
	return n
}

func (p *part) of(event map[*part]int) any {
	switch {
	case event[p] == 0:
		return nil
	case p.typ == "ARRAY":
		return []any{p.children[0].of(event)}
	case p.typ == "MAP":
		return map[string]any{"k": p.children[0].of(event)}
	case p.typ == "ROW":
		row := map[string]any{}
		for _, c := range p.children {
			row[c.name] = c.of(event)
		}
		return row
	}
	return show(p.typ, event[p])
}

// merged returns what a column makes of events in sequence order. Those from before it was added do not have it.
func (p *part) merged(events []map[*part]int) (result any) {
	var collected []any
	sum := 0
	for _, event := range events {
		switch n, had := event[p]; {
		case p.function == "", p.function == "last_non_null_value" && n > 0:
			result = p.of(event)
		case p.function == "first_value" && had:
			return p.of(event)
		case p.function == "sum" && n > 0:
			sum += n
			result = show(p.typ, sum)
		case p.function == "collect" && n > 0:
			collected = append(collected, p.children[0].of(event))
			result = collected
		}
	}
	return result
}

func (e *evolver) rows() (rows []string) {
	for key, bySeq := range e.events {
		row := map[string]any{"id": key}
		var events []map[*part]int
		for _, seq := range slices.Sorted(maps.Keys(bySeq)) {
			events = append(events, bySeq[seq])
			row[e.seq.name] = show(e.seq.typ, seq)
		}
		for _, c := range e.columns {
			row[c.name] = c.merged(events)
		}
		data, err := json.Marshal(row)
		e.must(err)
		rows = append(rows, string(data))
	}
	return rows
}

// evolve runs one seed, with each step as a run of its own, and returns the rows that the table must have.
func evolve(l *lake, seed uint64) (table string, rows []string) {
	e := &evolver{lake: l, random: rand.New(rand.NewPCG(seed, 6)), name: fmt.Sprint("t", seed), seq: &part{name: "s", typ: "INT"}, events: map[int]map[int]map[*part]int{}}
	e.run("CREATE TABLE $t (id INT PRIMARY KEY NOT ENFORCED, s INT) WITH ('bucket' = '2', 'merge-engine' = 'partial-update', 'fields.s.sequence-group' = 's')")
	for step := range 40 {
		switch draw := e.random.IntN(16); {
		case step < 3, draw < 2:
			e.addColumn()
		case draw < 7:
			e.insert()
		case draw == 7:
			e.run("CALL sys.compact('default.$t')")
		case draw == 8:
			e.must(os.RemoveAll(e.state))
		default:
			e.change()
		}
	}
	rows = e.rows()
	if !sameRows(l.T, e.name, l.sql("SELECT * FROM "+e.name), rows) {
		l.Log(strings.Join(e.script, ";\n"))
	}
	return e.name, rows
}

var evolutionSeeds = flag.Uint64("evolutions", 10, "how many tables to change at random")

func TestRandomSchemaChanges(t *testing.T) {
	t.Parallel()
	for seed := range *evolutionSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			evolve(newLake(t), seed)
		})
	}
}
