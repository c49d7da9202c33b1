package runtime_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"merger/config"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/sql"
)

var mirrorSeeds = flag.Int("mirror-seeds", 12, "the number of random histories that mirrors are tested with")

const itemPartitions = 4

// mirrorTables are the tables that mirror the database's table. Each has the columns id, n, version, note and
// lsn. A table with a filter gets no notes.
var mirrorTables = []struct{ name, key, options, where string }{
	{"plain", "PRIMARY KEY NOT ENFORCED", "'bucket' = '2'", ""},
	{"by_position", "PRIMARY KEY NOT ENFORCED", "'bucket' = '1', 'sequence.field' = 'lsn'", ""},
	{"by_version", "PRIMARY KEY NOT ENFORCED", "'bucket' = '1', 'sequence.field' = 'version'", ""},
	{"filtered", "PRIMARY KEY NOT ENFORCED", "'bucket' = '1'", "WHERE n > 0"},
	{"filtered_by_version", "PRIMARY KEY NOT ENFORCED", "'bucket' = '1', 'sequence.field' = 'version'", "WHERE n > 0"},
	{
		"wide", "PRIMARY KEY NOT ENFORCED", "'bucket' = '1', 'merge-engine' = 'partial-update', " +
			"'fields.lsn.sequence-group' = 'n,version,note', 'merger.row-owner' = 'lsn'", "",
	},
	{"patched", "", "'merger.key' = 'id', 'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true'", ""},
}

// partitions is a topic that delivers its partitions in a random interleaving, up to a limit for each.
type partitions struct {
	source.Source
	random  *rand.Rand
	records [itemPartitions][]source.Record
	limits  [itemPartitions]int
}

func (p *partitions) send(partition int, m message) {
	p.records[partition] = append(p.records[partition], source.Record{
		Value: []byte(m.text), Offset: int64(len(p.records[partition])), Millis: 1767225600000,
		Kafka: &kgo.Record{Value: []byte(m.text), Headers: m.headers},
	})
}

func (*partitions) Resolve(_ context.Context, stored []source.Position, fresh bool) ([]source.Position, error) {
	for partition := int32(0); fresh && partition < itemPartitions; partition++ {
		stored = append(stored, source.Position{Stream: source.Stream{Topic: "items", Partition: partition}})
	}
	return stored, nil
}

func (p *partitions) Read(_ context.Context, from []source.Position, handle func(*source.Batch) error) error {
	unread := slices.SortedFunc(slices.Values(from), func(a, b source.Position) int { return a.Compare(b.Stream) })
	for len(unread) > 0 {
		i := p.random.IntN(len(unread))
		start := unread[i]
		records := p.records[start.Partition][start.Offset:p.limits[start.Partition]]
		if len(records) == 0 {
			unread = slices.Delete(unread, i, i+1)
			continue
		}
		records = records[:1+p.random.IntN(len(records))]
		before := func(i int) source.Position {
			position := start
			position.Offset += int64(i)
			return position
		}
		unread[i] = before(len(records))
		if err := handle(&source.Batch{Records: records, End: unread[i], Before: before}); err != nil {
			return err
		}
	}
	return nil
}

func (*partitions) Lag() int64                                  { return 0 }
func (*partitions) Announce(context.Context, []source.Position) {}
func (*partitions) Close()                                      {}

// runScript runs a script to its end with empty local state, and returns the lines that it prints after the first.
func (p *partitions) runScript(t *testing.T, warehouse, script string) []string {
	t.Helper()
	statements, err := sql.Parse("job.sql", script, nil)
	if err != nil {
		t.Fatal(err)
	}
	session, err := config.NewSession(warehouse, nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := session.Plan(t.Context(), statements)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	runner := &command.Runner{Out: &out, Format: output.RawCSV, Options: runtime.Options{
		StateFolder: t.TempDir(), MemoryBytes: 64 << 20, UntilCaughtUp: true, Log: zap.NewNop(),
		OpenSource: func(string, source.Runtime) (source.Source, error) { return p, nil },
	}}
	if err := runner.Run(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	printed := strings.Fields(out.String())
	return printed[min(1, len(printed)):]
}

func mirrorJob() string {
	script := `CREATE TEMPORARY TABLE items (id INT PRIMARY KEY NOT ENFORCED, n INT, version INT, note STRING,
			lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL)
		WITH ('connector' = 'kafka', 'topic' = 'items', 'properties.bootstrap.servers' = '127.0.0.1:1',
			'format' = 'debezium-json', 'scan.startup.mode' = 'earliest-offset');`
	for _, table := range mirrorTables {
		script += fmt.Sprintf(
			"CREATE TABLE IF NOT EXISTS %s (id INT %s, n INT, version INT, note STRING, lsn BIGINT) WITH (%s);",
			table.name, table.key, table.options)
	}
	for _, table := range mirrorTables {
		columns := "*"
		if table.where != "" {
			columns = "id, n, version, '-', lsn"
		}
		script += fmt.Sprintf("INSERT INTO %s SELECT %s FROM items %s;", table.name, columns, table.where)
	}
	return script
}

func TestMirrorsEqualTheDatabase(t *testing.T) {
	for seed := range uint64(*mirrorSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 21))
			db := &database{Rand: random, isDeferrable: seed%3 == 0, leavesNotesOut: seed%3 == 1}
			sent := db.runTransactions(10 + random.IntN(40))
			// In half of the histories, the topic has only two partitions at first.
			growsAt := 0
			if seed%3 == 2 || seed%6 == 3 {
				growsAt = random.IntN(len(sent))
			}
			topic := &partitions{random: random}
			for i, m := range sent {
				count := itemPartitions
				if i < growsAt {
					count = 2
				}
				partition := m.id % count
				if m.id < 0 {
					partition = random.IntN(count)
				}
				topic.send(partition, m)
			}

			warehouse := t.TempDir()
			for runsLeft := random.IntN(5); runsLeft >= 0; runsLeft-- {
				for i, records := range topic.records {
					topic.limits[i] += random.IntN(len(records) - topic.limits[i] + 1)
					if runsLeft == 0 {
						topic.limits[i] = len(records)
					}
				}
				topic.runScript(t, warehouse, mirrorJob())
			}
			checkMirrors(t, db, func(query string) []string { return topic.runScript(t, warehouse, query) })
		})
	}
}

func checkMirrors(t *testing.T, db *database, query func(string) []string) {
	slices.SortFunc(db.rows, func(a, b *item) int { return a.ID - b.ID })
	for _, table := range mirrorTables {
		var want []string
		for _, row := range db.rows {
			if table.where == "" {
				want = append(want, fmt.Sprintf("%d,%d,%d,%s", row.ID, row.N, row.Version, row.Note))
			} else if row.N > 0 {
				want = append(want, fmt.Sprintf("%d,%d,%d,-", row.ID, row.N, row.Version))
			}
		}
		got := query("SELECT id, n, version, note FROM " + table.name + " ORDER BY id")
		if !slices.Equal(got, want) {
			t.Errorf("the table %s has\n%v, and the database has\n%v", table.name, got, want)
		}
	}
}
