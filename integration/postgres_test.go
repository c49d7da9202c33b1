//go:build interop

package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

var shopChanges = flag.Int("changes", 20_000, "how many changes PostgreSQL's tables get while the job is killed")

// This runs the example in examples/postgres on a real PostgreSQL with Debezium. The tables get random changes and a
// change of schema, while the job is killed ten times. The wide table must then equal PostgreSQL's own join.
func TestSlowPostgres(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	brokers := sharedBroker.use(t).plain
	example := peer.Path("../examples/postgres/")
	l.env = append(l.env, "BROKERS="+brokers, "TZ=America/New_York")
	database, err := peer.Postgres(t.Context())
	l.must(err)
	t.Cleanup(database.Kill)
	psql := func(script string) string {
		out, err := database.Query(t.Context(), script)
		l.must(err)
		return out
	}
	read := func(name string) string { return l.readFile(filepath.Join(example, name)) }
	// These first rows exist before Debezium starts, so they reach Kafka through its initial snapshot.
	s := &shop{random: rand.New(rand.NewPCG(1, 6)), exists: map[shopRow]bool{}}
	psql(read("tables.sql") + s.changes(3000))
	_, port, _ := strings.Cut(database.Address, ":")
	connector := l.write("debezium.properties", strings.Replace(read("debezium.properties"), "5432", port, 1))
	capture, err := peer.Debezium(t.Context(), t.TempDir(), brokers, connector)
	l.must(err)
	t.Cleanup(capture.Kill)
	job := filepath.Join(example, "job.sql")
	l.eventually("the topics", func() bool { return l.command("check", job).Run() == nil })

	const rounds = 10
	for round := range rounds {
		if round == rounds/2 {
			psql(`ALTER TABLE orders ADD gift boolean, ALTER quantity TYPE bigint;
				ALTER TABLE payments ALTER paid TYPE numeric(18, 4);
				ALTER TABLE shipments ADD fee numeric(6, 2)`)
			s.altered = true
		}
		r := l.start("run", job)
		psql(s.changes(*shopChanges / rounds))
		time.Sleep(time.Duration(s.random.IntN(1500)) * time.Millisecond)
		l.kill(r)
		if round%3 == 0 {
			l.must(os.RemoveAll(l.state))
		}
	}
	// Each topic has one partition, so once these three rows have arrived, all earlier changes have arrived too.
	psql("INSERT INTO orders VALUES (-1, 'last', 1, now()); INSERT INTO payments VALUES (-1, 1); " +
		"INSERT INTO shipments VALUES (-1, 'last', now())")
	l.eventually("the last changes", func() bool {
		l.merger("run", job, "--until-caught-up")
		return l.csv("SELECT customer, paid, carrier FROM wide WHERE id = -1") == "last,1.0000,last"
	})

	var got []string
	for _, line := range l.readWithPaimon(l.warehouse, "wide") {
		row := parse(line).(map[string]any)
		// The sequence columns hold log positions, which PostgreSQL's join does not have.
		for _, sequenceColumn := range words("order_at payment_at shipment_at") {
			delete(row, sequenceColumn)
		}
		data, err := json.Marshal(row)
		l.must(err)
		got = append(got, string(data))
	}
	want := lines(psql(shopJoin))
	sameRows(t, "Paimon's reading of the wide table, against PostgreSQL's join", got, want)
	if len(want) < shopKeys/2 {
		t.Errorf("the join has only %d rows", len(want))
	}
	l.merger("verify", job)
	expectInTopics(l, brokers, `"notes":"__debezium_unavailable_value"`, `"stops":["__debezium_unavailable_value"]`,
		`"customer":"","quantity":1,"placed":0`, `"op":"r"`)
	t.Logf("%d rows are equal; the table has had %s definitions", len(want),
		l.csv("SELECT COUNT(*) FROM `wide$schemas`"))
}

// expectInTopics checks that each part occurs in some message. That proves that the random changes have produced the
// kinds of message that are hard to handle.
func expectInTopics(l *lake, brokers string, parts ...string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers),
		kgo.ConsumeTopics("shop.public.orders", "shop.public.shipments"))
	l.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
	defer cancel()
	for len(parts) > 0 && ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			parts = slices.DeleteFunc(parts, func(part string) bool {
				return bytes.Contains(record.Value, []byte(part))
			})
		}
	}
	if len(parts) > 0 {
		l.Errorf("no message has %q", parts)
	}
}
