package integration

import (
	"fmt"
	"strings"
	"testing"
)

// These tests cover dead letters, merger replay, merger verify and merger explain for a table that keeps a copy of its
// source's current rows. The source's rows are payments, with the key sid, an order's id, an amount and a note.

const (
	paymentKey   = ", PRIMARY KEY (sid) NOT ENFORCED"
	plainAmount  = "CAST(n AS INT)"
	mendedAmount = "CAST(REPLACE(n, 'kg', '') AS INT)"
	// paymentTotals sums the amounts of each order, and has the order's highest note.
	paymentTotals = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT, note STRING) WITH (" +
		"'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum', " +
		"'fields.note.aggregate-function' = 'max');"
	deadPayments = "SELECT `offset`, stage FROM t_dead_letters ORDER BY 1"
)

// paymentChange turns a short form into a Debezium message. "c 1 7 10 a" inserts the payment 1 of the order 7, with the
// amount 10 and the note a. The note ~ stands for an unchanged large value. "d 1" is a delete with only the key, and
// "t" is a truncate. Four more words are an update's old row.
func paymentChange(short string) string {
	parts := words(short)
	row := func(values []string) string {
		text := fmt.Sprintf(`{"sid":%s,"id":%s,"n":%q,"note":%q}`, values[0], values[1], values[2], values[3])
		return strings.Replace(text, `"~"`, unavailableValue, 1)
	}
	switch len(parts) {
	case 1:
		return `{"op":"t"}`
	case 2:
		return `{"op":"d","before":{"sid":` + parts[1] + `}}`
	case 5:
		return fmt.Sprintf(`{"op":%q,"after":%s}`, parts[0], row(parts[1:]))
	}
	return fmt.Sprintf(`{"op":"u","after":%s,"before":%s}`, row(parts[1:]), row(parts[5:]))
}

// paymentsJob appends changes in short form, with commas between them, to events.jsonl. It writes a job with dead
// letters that reads them into the table t.
func (l *lake) paymentsJob(table, key, query, changes string) string {
	for short := range strings.SplitSeq(changes, ",") {
		if short != "" {
			l.appendLines("events.jsonl", paymentChange(short))
		}
	}
	source := sourceInFormat("debezium-json", "events", "sid INT, id INT, n STRING, note STRING"+key, deadLetter)
	return l.write("job.sql", table+source+"INSERT INTO t SELECT "+query)
}

func (l *lake) paymentTotalsJob(key, amount, changes string) string {
	return l.paymentsJob(paymentTotals, key, "id, "+amount+", note FROM events", changes)
}

func TestARecordThatOverflowsASumIsLeftOutOfTheCopyToo(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.merger("run", l.paymentTotalsJob(paymentKey, plainAmount, "c 1 7 2000000000 a, c 2 8 5 b"))
	// The payment 2 cannot move to the order 7, so it must stay with the order 8.
	job := l.paymentTotalsJob(paymentKey, plainAmount, "u 2 7 2000000000 b, c 3 7 2000000000 c, c 4 9 1 d")
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "7,2000000000,a 8,5,b 9,1,d")
	l.expect(deadPayments, "3,merge 4,merge")
	l.merger("verify", job)
	l.expectSteps(l.timeline("job.sql --key 8"),
		"events.jsonl:2 +I true", "events.jsonl:3 +U true [] failed: the job has")
	l.replays(job, "default.t,0,2,0")

	// The copy has never had the payment 3, so its delete takes nothing back, and its dead letter is then outdated.
	l.merger("run", l.paymentTotalsJob(paymentKey, plainAmount, "d 3, d 1"))
	l.expect("SELECT * FROM t ORDER BY id", "7,0, 8,5,b 9,1,d")
	l.replays(job, "default.t,2,0,0")
	l.expect("SELECT * FROM t ORDER BY id", "7,2000000000,b 8,0, 9,1,d")
	l.expect(deadPayments, "")
}

func TestARowThatKeepsOverflowingIsSetAsideInOneCommit(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.send(keyedRecord(0, `{"sid":1}`, `{"op":"c","after":{"id":7,"n":2000000000}}`))
	job := k.write("job.sql", sumTable("t")+
		k.source("id INT, n INT", earliest+", 'format' = 'debezium-json', "+deadLetter)+
		"INSERT INTO t SELECT * FROM events")
	k.merger("run", job, "--until-caught-up")
	const updates = 300
	for i := range updates {
		k.send(keyedRecord(1, `{"sid":2}`, fmt.Sprintf(`{"op":"u","after":{"id":7,"n":%d}}`, 1_000_000_000+i)))
	}
	k.merger("run", job, "--until-caught-up")
	k.expect("SELECT n FROM t", "2000000000")
	k.expect("SELECT COUNT(*), MIN(CAST(`key` AS STRING)) FROM t_dead_letters", fmt.Sprint(updates, `,"{""sid"":2}"`))

	k.send(keyedRecord(0, `{"sid":1}`, `{"op":"d"}`))
	k.merger("run", job, "--until-caught-up")
	k.replays(job, fmt.Sprint("default.t,", updates, ",0,0"))
	k.expect("SELECT n FROM t", fmt.Sprint(1_000_000_000+updates-1))
}

// Each amount in kg first becomes a dead letter. After the replay, the table must be as if it had never failed.
func TestReplayIntoACopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ changes, want string }{
		"the last change":       {"c 1 7 1 a, u 1 8 2kg b", "7,0, 8,2,b"},
		"a replaced change":     {"c 1 7 1kg z, u 1 7 2 b", "7,2,b"},
		"a deleted row":         {"c 1 7 1 a, c 2 7 2kg b, d 2", "7,1,a"},
		"a truncated row":       {"c 1 7 1 a, c 2 7 2kg b, t, c 3 7 4 c", "7,4,c"},
		"a missed insert":       {"c 1 7 1kg a, u 1 7 2 ~, u 1 7 3 ~", "7,3,a"},
		"a missed new insert":   {"c 1 7 1 a, d 1, c 1 7 2kg b, u 1 7 3 ~", "7,3,b"},
		"a value left out":      {"c 1 7 1 a, u 1 7 2kg b, u 1 7 3 ~, u 1 8 4 ~", "7,0, 8,4,b"},
		"a value set again":     {"c 1 7 1 a, u 1 7 2kg z, u 1 7 3 c, u 1 7 4 ~", "7,4,c"},
		"a value set by both":   {"c 1 7 1 a, u 1 7 2kg z, u 1 7 3kg b, u 1 7 4 ~", "7,4,b"},
		"a value, then deleted": {"c 1 7 1 a, u 1 7 2kg z, u 1 7 3 ~, d 1", "7,0,"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.merger("run", l.paymentTotalsJob(paymentKey, plainAmount, c.changes))
			job := l.paymentTotalsJob(paymentKey, mendedAmount, "")
			l.merger("replay", job)
			l.expect(deadPayments, "")
			l.expect("SELECT * FROM t ORDER BY id", c.want)
			l.merger("verify", job)
		})
	}
}

func TestReplayAsNewestIntoACopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.merger("run", l.paymentTotalsJob(paymentKey, plainAmount, "c 1 7 1kg a, u 1 8 2 b"))
	l.merger("replay", l.paymentTotalsJob(paymentKey, mendedAmount, ""), "--as-newest")
	l.expect("SELECT * FROM t ORDER BY id", "7,1,a 8,0,")
}

func TestReplayAddsAMissedVersionToATableWithoutAKey(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const table = "CREATE TABLE t (sid INT, n INT) WITH ('ignore-delete' = 'true');"
	l.merger("run", l.paymentsJob(table, paymentKey, "sid, "+plainAmount+" FROM events", "c 1 7 1kg a, u 1 7 2 a"))
	l.replays(l.paymentsJob(table, paymentKey, "sid, "+mendedAmount+" FROM events", ""), "default.t,1,0,0")
	l.expect("SELECT * FROM t ORDER BY n", "1,1 1,2")
}

// The table first reads the source without a key, as earlier releases did, and so has sums but no copy.
func TestReplayAndVerifyWithAPartialCopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := func(key, amount, changes string) string {
		return l.paymentsJob(sumTable("t"), key, "id, "+amount+" FROM events", changes)
	}
	l.merger("run", job("", plainAmount, "c 1 7 10kg a, u 1 7 15 a 1 7 10 a, c 3 9 1 a, c 4 6 30kg a"))
	l.merger("run", job(paymentKey, plainAmount,
		"u 3 9 2kg a 3 9 1 a, u 3 9 3 a 3 9 2 a, c 2 8 20kg a, u 2 8 25 a 2 8 20 a, u 4 6 35 a 4 6 30 a"))
	l.expect("SELECT * FROM t ORDER BY id", "6,35 7,5 8,25 9,2")
	// The orders 6 and 8 had no row from which the believed old rows could be taken, but a replay cannot know that.
	l.replays(job(paymentKey, mendedAmount, ""), "default.t,2,0,2")
	l.expect("SELECT * FROM t ORDER BY id", "6,35 7,15 8,25 9,3")
	l.expect("SELECT `offset` FROM t_dead_letters WHERE reason LIKE '%compare the sum%' ORDER BY 1", "4 7")
	l.sql("DELETE FROM t_dead_letters")
	l.merger("run", job(paymentKey, mendedAmount, "u 1 7 16 a 1 7 15 a, d 2"))
	l.expect("SELECT * FROM t ORDER BY id", "6,35 7,16 8,0 9,3")
	l.merger("verify", "job.sql")
}

func TestVerifyFindsASumThatWasDoubledWithoutACopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const query = "id, " + plainAmount + " FROM events"
	l.merger("run", l.paymentsJob(sumTable("t"), "", query, "c 1 7 10 a, r 1 7 10 a"))
	job := l.paymentsJob(sumTable("t"), paymentKey, query, "c 2 8 1 a")
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "7,20 8,1")
	l.fails(1, []string{"verify", job}, "differs from its sources in 1 of 2 rows", "without a copy")
}

func TestReplayIntoAMirrorRespectsATruncate(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const table = "CREATE TABLE t (sid INT PRIMARY KEY NOT ENFORCED, n INT);"
	job := func(key, amount, changes string) string {
		return l.paymentsJob(table, key, "sid, "+amount+" FROM events", changes)
	}
	l.merger("run", job(paymentKey, plainAmount, "c 1 7 1kg a, c 2 7 2 a, t, c 2 7 3kg a, c 4 7 4kg a, u 4 7 5 a"))
	l.replays(job(paymentKey, mendedAmount, ""), "default.t,3,0,0")
	l.expect("SELECT * FROM t ORDER BY sid", "2,3 4,5")
	l.merger("verify", "job.sql")

	// A truncate that was set aside cannot tell the older rows from the newer.
	l.merger("run", job("", mendedAmount, "t, c 5 7 6 a"))
	l.replays(job(paymentKey, mendedAmount, ""), "default.t,0,0,1")
	l.expect("SELECT COUNT(*) FROM t", "3")
	l.merger("replay", "job.sql", "--as-newest")
	l.expect("SELECT COUNT(*) FROM t", "0")
}

func TestExplainFollowsTheRowsOfACopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.paymentsJob(paymentTotals, paymentKey, "id, "+plainAmount+", note FROM events WHERE n <> '0'",
		"c 1 6 1 a, u 1 7 1 ~, c 2 7 2 z, r 2 7 2 z, c 3 7 4 b, c 4 7 0 c, u 2 8 2 ~, d 3, c 5 7 1kg a, c 6 9 1 a")
	l.merger("run", job)
	l.appendLines("events.jsonl", paymentChange("d 1"))
	l.expectSteps(l.timeline("job.sql --key 7"),
		`events.jsonl:2 +U true`,
		`events.jsonl:3 +I true`,
		`events.jsonl:4 +I true [] no change: the source row is like this already`,
		`events.jsonl:5 +I true`,
		`events.jsonl:6 +I true [] left out: the WHERE`,
		`events.jsonl:7 -U true`,
		`events.jsonl:7 -U true`,
		`events.jsonl:8 -D true`,
		`events.jsonl:8 -D true`,
		`events.jsonl:9 +I true [] failed:`,
		`events.jsonl:11 -D false`,
		`events.jsonl:11 -D false`)
	l.expectParts(l.merger("explain", job, "--key", "7"), "computed: these are the values", `note: "z" → "b"`,
		`has what the committed events give: {"id":7,"n":1,"note":"a"}`)
}

func TestExplainAppliesARecordWithAToleratedValue(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"", " PRIMARY KEY NOT ENFORCED"} {
		l := newLake(t)
		l.appendLines("events.jsonl", `{"type":"insert","data":{"id":1,"n":2,"due":"0000-00-00"}}`)
		job := l.write("job.sql", sumTable("t")+
			sourceInFormat("maxwell-json", "events", "id INT"+key+", n INT, due DATE", "")+
			"INSERT INTO t SELECT id, n FROM events")
		l.merger("run", job)
		l.expectParts(l.merger("explain", job, "--key", "1"), `has what the committed events give: {"id":1,"n":2}`)
	}
}
