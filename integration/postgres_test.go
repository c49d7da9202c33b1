//go:build interop

package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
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

const (
	shopKeys = 4000
	// shopJoin spells PostgreSQL's join as merger's JSON.
	shopJoin = `SELECT json_build_object('id', id, 'customer', customer, 'quantity', quantity, 'placed', to_char(placed, 'YYYY-MM-DD"T"HH24:MI:SS.US'),
		'notes', notes, 'gift', gift, 'paid', paid::text, 'rate', rate::numeric(38, 18)::text, 'receipt', replace(encode(receipt, 'base64'), E'\n', ''),
		'paid_at', to_char(paid_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), 'carrier', carrier, 'due', due, 'stops', stops, 'fee', fee::text)
		FROM orders LEFT JOIN payments p ON p.order_id = id LEFT JOIN shipments s ON s.order_id = id`
	// largeText does not compress, so PostgreSQL stores it out of line, and leaves it out of an update's record.
	largeText = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 150))"
)

// shop makes random changes, each of which changes one row.
type shop struct {
	random  *rand.Rand
	present map[string]bool
	grown   bool
}

func (s *shop) columns(table string) (columns [][2]string) {
	r := s.random
	or := func(usual, rare string, oneIn int) string {
		return map[bool]string{false: usual, true: rare}[r.IntN(oneIn) == 0]
	}
	moment := fmt.Sprintf("(timestamp '1965-01-01' + interval '%d microseconds')", r.Int64N(3e15))
	amount := func(digits int64) string { return fmt.Sprintf("%d / 100.0", r.Int64N(2*digits)-digits) }
	switch table {
	case "orders":
		columns = [][2]string{{"customer", or(fmt.Sprintf("'客户 %d'", r.IntN(99)), "''", 9)}, {"quantity", fmt.Sprint(r.IntN(3))}, {"placed", moment},
			{"notes", or(or("'short'", "NULL", 3), largeText, 10)}}
		if s.grown {
			columns[1][1], columns = fmt.Sprint(r.Int64()), append(columns, [2]string{"gift", or("true", "false", 2)})
		}
	case "payments":
		columns = [][2]string{{"paid", amount(1e11)}, {"rate", or(fmt.Sprintf("%de-%d", r.IntN(1e6), r.IntN(12)), "NULL", 5)},
			{"paid_at", moment + " AT TIME ZONE 'Asia/Shanghai'"}, {"receipt", or(`'\x00ff'::bytea`, "convert_to("+largeText+", 'UTF8')", 20)}}
		if s.grown {
			columns[0][1] = amount(1e15) + " / 100"
		}
	default:
		columns = [][2]string{{"carrier", or("'post'", "NULL", 2)}, {"due", moment + "::date"}, {"stops", or("ARRAY['a', NULL]", "ARRAY["+largeText+", 'b']", 20)}}
		if s.grown {
			columns = append(columns, [2]string{"fee", amount(1e4)})
		}
	}
	return columns
}

func (s *shop) change() string {
	table := []string{"orders", "payments", "shipments"}[s.random.IntN(3)]
	id := s.random.IntN(shopKeys)
	key := "order_id"
	if table == "orders" {
		key = "id"
	}
	row := fmt.Sprint(table, id)
	columns := s.columns(table)
	names := []string{key}
	values := []string{fmt.Sprint(id)}
	switch other := s.random.IntN(shopKeys); {
	case !s.present[row]:
		for _, c := range columns {
			names = append(names, c[0])
			values = append(values, c[1])
		}
		s.present[row] = true
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s);", table, strings.Join(names, ", "), strings.Join(values, ", "))
	case s.random.IntN(6) == 0:
		s.present[row] = false
		return fmt.Sprintf("DELETE FROM %s WHERE %s = %d;", table, key, id)
	case table == "payments" && !s.present[fmt.Sprint(table, other)] && s.random.IntN(5) == 0:
		s.present[row], s.present[fmt.Sprint(table, other)] = false, true
		return fmt.Sprintf("UPDATE payments SET order_id = %d WHERE order_id = %d;", other, id)
	}
	c := columns[s.random.IntN(len(columns))]
	return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s = %d;", table, c[0], c[1], key, id)
}

// changes returns a script of transactions of many sizes.
func (s *shop) changes(count int) string {
	script := []string{"BEGIN;"}
	for range count {
		script = append(script, s.change())
		if s.random.IntN(20) == 0 {
			script = append(script, "COMMIT; BEGIN;")
		}
	}
	return strings.Join(append(script, "COMMIT;"), "\n")
}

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
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(example, name))
		l.must(err)
		return string(text)
	}
	// The first rows reach Kafka by Debezium's snapshot.
	s := &shop{random: rand.New(rand.NewPCG(1, 6)), present: map[string]bool{}}
	psql(read("tables.sql") + s.changes(3000))
	_, port, _ := strings.Cut(database.Address, ":")
	capture, err := peer.Debezium(t.Context(), t.TempDir(), brokers, l.write("debezium.properties", strings.Replace(read("debezium.properties"), "5432", port, 1)))
	l.must(err)
	t.Cleanup(capture.Kill)
	job := filepath.Join(example, "job.sql")
	l.eventually("the topics", func() bool { return l.command("check", job).Run() == nil })

	const rounds = 10
	for round := range rounds {
		if round == rounds/2 {
			psql(`ALTER TABLE orders ADD gift boolean, ALTER quantity TYPE bigint; ALTER TABLE payments ALTER paid TYPE numeric(18, 4);
				ALTER TABLE shipments ADD fee numeric(6, 2)`)
			s.grown = true
		}
		r := l.start("run", job)
		psql(s.changes(*shopChanges / rounds))
		time.Sleep(time.Duration(s.random.IntN(1500)) * time.Millisecond)
		l.kill(r)
		if round%3 == 0 {
			l.must(os.RemoveAll(l.state))
		}
	}
	// Each topic has one partition, so these are the last to arrive.
	psql("INSERT INTO orders VALUES (-1, 'last', 1, now()); INSERT INTO payments VALUES (-1, 1); INSERT INTO shipments VALUES (-1, 'last', now())")
	l.eventually("the last changes", func() bool {
		l.merger("run", job, "--until-caught-up")
		return l.csv("SELECT customer, paid, carrier FROM wide WHERE id = -1") == "last,1.0000,last"
	})

	var got []string
	for _, line := range l.readWithPaimon(l.warehouse, "wide") {
		row := parse(line).(map[string]any)
		maps.DeleteFunc(row, func(name string, _ any) bool { return slices.Contains(words("order_at payment_at shipment_at"), name) })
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
	expectInTopics(l, brokers, `"notes":"__debezium_unavailable_value"`, `"stops":["__debezium_unavailable_value"]`, `"customer":"","quantity":1,"placed":0`, `"op":"r"`)
	t.Logf("%d rows are equal; the table has had %s definitions", len(want), l.csv("SELECT COUNT(*) FROM `wide$schemas`"))
}

// expectInTopics makes sure that the changes have included the hard kinds of message.
func expectInTopics(l *lake, brokers string, parts ...string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.ConsumeTopics("shop.public.orders", "shop.public.shipments"))
	l.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
	defer cancel()
	for len(parts) > 0 && ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			parts = slices.DeleteFunc(parts, func(part string) bool { return bytes.Contains(record.Value, []byte(part)) })
		}
	}
	if len(parts) > 0 {
		l.Errorf("no message has %q", parts)
	}
}
