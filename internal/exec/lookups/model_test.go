package lookups_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"merger/engine/lsm"
	"merger/internal/command"
	"merger/internal/command/sqltest"
	"merger/internal/exec/flow"
	"merger/internal/exec/lookups"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

// row is a row of the input or of the table.
type row struct{ id, k, n int64 }

func (r row) values() []value.Value {
	return []value.Value{value.Int(r.id), value.Int(r.k), value.Int(r.n)}
}

// lookupCase is one lookup, with what the model says that it has given, and what it really has.
type lookupCase struct {
	join    string
	isOuter bool
	matches func(input, stored row) bool

	root plan.Node
	// wanted holds the output rows by the id of their input row.
	wanted map[int64][]string
	// given counts the copies of each output row.
	given map[string]int
}

func (c *lookupCase) Receive(change *flow.Change) error {
	if change.Old != nil {
		c.given[fmt.Sprint(change.Old)]--
	}
	if change.New != nil {
		c.given[fmt.Sprint(change.New)]++
	}
	return nil
}

func (c *lookupCase) Flush() error { return nil }

// lookUp is the model.
func (c *lookupCase) lookUp(input row, table map[int64]row) (output []string) {
	for _, stored := range table {
		if c.matches(input, stored) {
			output = append(output, fmt.Sprint(slices.Concat(input.values(), stored.values())))
		}
	}
	if output == nil && c.isOuter {
		output = append(output, fmt.Sprint(slices.Concat(input.values(), make([]value.Value, 3))))
	}
	return output
}

func (c *lookupCase) check(t *testing.T, round int) {
	wanted := map[string]int{}
	for _, rows := range c.wanted {
		for _, text := range rows {
			wanted[text]++
		}
	}
	maps.DeleteFunc(c.given, func(_ string, count int) bool { return count == 0 })
	if !maps.Equal(c.given, wanted) {
		t.Fatalf("round %d, %s:\n got %v\nwant %v", round, c.join, c.given, wanted)
	}
}

// Random changes of a table alternate with random changes of the input. Each input row must have what the table had
// when that row last changed.
func TestLookupsAgainstAModel(t *testing.T) {
	warehouse := t.TempDir()
	runner := &command.Runner{Options: sqltest.Options(), Out: io.Discard}
	runner.StateFolder = t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	run := func(script string) { must(runner.Run(t.Context(), sqltest.Plan(warehouse, script))) }
	const columns = "(id BIGINT PRIMARY KEY NOT ENFORCED, k BIGINT, n BIGINT)"
	run("CREATE TABLE d " + columns + " WITH ('bucket' = '2');" +
		"CREATE TABLE t (a BIGINT PRIMARY KEY NOT ENFORCED, b BIGINT, c BIGINT, d BIGINT, e BIGINT, f BIGINT)")

	const lookedUp = "JOIN d FOR SYSTEM_TIME AS OF PROCTIME() ON "
	cases := []*lookupCase{
		{join: lookedUp + "s.k = d.id", matches: func(s, d row) bool { return s.k == d.id }},
		{join: "LEFT " + lookedUp + "s.k = d.id AND d.n > 0", isOuter: true, matches: func(s, d row) bool {
			return s.k == d.id && d.n > 0
		}},
		{join: lookedUp + "s.k = d.id AND s.n = d.n", matches: func(s, d row) bool {
			return s.k == d.id && s.n == d.n
		}},
		{join: lookedUp + "s.k = MOD(d.id, 3)", matches: func(s, d row) bool { return s.k == d.id%3 }},
		{join: "LEFT " + lookedUp + "s.k = d.k AND s.n < d.n", isOuter: true, matches: func(s, d row) bool {
			return s.k == d.k && s.n < d.n
		}},
	}
	for _, c := range cases {
		c.root = sqltest.Plan(warehouse, "CREATE TEMPORARY TABLE s "+columns+
			" WITH ('connector' = 'filesystem', 'path' = 's', 'format' = 'debezium-json');"+
			"INSERT INTO t SELECT * FROM s "+c.join).Job.Queries[0].Root
		c.wanted = map[int64][]string{}
		c.given = map[string]int{}
	}
	states, _, err := state.NewTemporary(t.TempDir())
	must(err)
	cache := &lookups.Cache{}
	defer func() { must(cache.Close()) }()
	newSorter := func() *lsm.Sorter { return &lsm.Sorter{BytesMax: 1 << 10, Folder: runner.StateFolder} }

	random := rand.New(rand.NewPCG(1, 2))
	draw := func(id int64) row { return row{id, random.Int64N(4), random.Int64N(3)} }
	table := map[int64]row{}
	input := map[int64]row{}
	for round := range 30 {
		for range random.IntN(4) {
			run(changeTable(random, draw(random.Int64N(6)), table))
		}
		var changes []flow.Change
		for id := range int64(8) {
			before, existed := input[id]
			after := draw(id)
			if random.IntN(2) == 0 || (existed && before == after) {
				continue
			}
			change := flow.Change{ID: value.AppendSortableInt(nil, id), New: after.values()}
			input[id] = after
			if existed {
				change.Old = before.values()
			}
			if existed && random.IntN(3) == 0 {
				change.New = nil
				delete(input, id)
			}
			for _, c := range cases {
				delete(c.wanted, id)
				if change.New != nil {
					c.wanted[id] = c.lookUp(after, table)
				}
			}
			changes = append(changes, change)
		}
		for _, c := range cases {
			f := flow.New(flow.Options{States: states, NewSorter: newSorter, Lookups: cache})
			f.Add(c.root, round == 0, func() flow.Receiver { return c })
			receiver := f.Scans()[0].Open()
			for i := range changes {
				must(receiver.Receive(&changes[i]))
			}
			must(receiver.Flush())
			must(f.Finish(t.Context()))
			f.Release()
			c.check(t, round)
		}
	}
}

// changeTable makes a random change to the model of the table, and returns the statement that does the same.
func changeTable(random *rand.Rand, drawn row, table map[int64]row) string {
	switch random.IntN(16) {
	case 0:
		clear(table)
		return "TRUNCATE TABLE d"
	case 1:
		return "CALL sys.compact('default.d')"
	case 2:
		return "CALL sys.expire_snapshots('default.d', 1)"
	case 3, 4, 5:
		delete(table, drawn.id)
		return fmt.Sprint("DELETE FROM d WHERE id = ", drawn.id)
	}
	table[drawn.id] = drawn
	return fmt.Sprintf("INSERT INTO d VALUES (%d, %d, %d)", drawn.id, drawn.k, drawn.n)
}
