package wide4

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// changesPerKey makes seven of eight changes updates, since a key has a row in each of four tables.
const changesPerKey = 32

// DebeziumJob writes the job for ProduceChanges into a folder, and returns its path.
func DebeziumJob(folder string) (string, error) {
	text, err := os.ReadFile(Job)
	if err != nil {
		return "", err
	}
	// Flink refuses a union of change streams without that setting.
	job, path := strings.ReplaceAll(string(text), "'format' = 'json'", "'format' = 'debezium-json'"), filepath.Join(folder, "debezium.sql")
	return path, os.WriteFile(path, []byte("SET 'table.exec.sink.upsert-materialize' = 'NONE';\n"+job), 0o600)
}

// ProduceChanges is Produce for four tables of a database, as Debezium captures them: in order, with whole old rows.
// The values are in the plain forms that Flink can read.
func ProduceChanges(ctx context.Context, brokers, prefix string, events int) (totals string, err error) {
	keys := events / changesPerKey
	random, rows, hits := rand.New(rand.NewPCG(2, 0)), make([][groups]newest, keys), int64(0)
	// A row's other values follow from its sequence, so that its old version need not be kept.
	image := func(key int, e newest) ([]byte, int64) {
		values := rand.New(rand.NewPCG(3, uint64(e.seq)))
		hit := values.Int64N(10)
		return message(values, key, e, hit), hit
	}
	err = produce(ctx, brokers, prefix, events, func(i int) (int, []byte) {
		key, operation, before, oldHit := random.IntN(keys), "c", []byte("null"), int64(0)
		stored := &rows[key][i%groups]
		if stored.seq != 0 {
			operation = "u"
			before, oldHit = image(key, *stored)
		}
		*stored = newest{int64(i + 1), random.Int32N(1000)}
		after, hit := image(key, *stored)
		hits += hit - oldHit
		return key, fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%d,`+
			`"snapshot":"false","db":"shop","schema":"public","table":"t%d","txId":%d,"lsn":%d,"xmin":null},"transaction":null,"op":%q,"ts_ms":%[3]d}`,
			before, after, 1_767_225_600_000+i, i%groups, 700+i/10, 24_000_000+200*i, operation)
	})
	return spellTotals(rows, hits), err
}
