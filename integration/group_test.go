package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Instances join until each owns one bucket, and a fifth instance waits as a spare. When an instance leaves, only its
// bucket moves. No record may be lost or repeated.
func testGroupGrowsAndShrinks(k *kafkaLake) {
	g := newInstanceGroup(k, "")
	g.sendRound()
	g.catchUpAlone()
	var all []*running
	for _, assignments := range []string{"4", "2 2", "1 1 2", "1 1 1 1"} {
		all = append(all, g.join(longTimeout))
		g.sendRound()
		g.awaitAssignments(assignments, all...)
	}
	// Once this round is committed, every instance has logged its latest start, so the counts below are stable.
	g.sendRound()
	g.awaitAllRounds()
	spare := g.join(longTimeout)
	starts := fmt.Sprint(all[1].starts(), all[2].starts(), all[3].starts())
	g.eventually("the spare", func() bool { return strings.Contains(spare.log(), "waits as a spare") })
	g.stop(all[0])
	g.sendRound()
	g.awaitAssignments("1 1 1 1", spare, all[1], all[2], all[3])
	if now := fmt.Sprint(all[1].starts(), all[2].starts(), all[3].starts()); now != starts {
		g.Errorf("instances whose buckets have not moved began again: %s times, and then %s", starts, now)
	}
	g.awaitAllRounds()
	g.merger("verify", "t.sql")
	// A run outside the group fences all instances.
	g.sendRound()
	g.state += "-alone"
	g.catchUpAlone()
	for _, r := range append(all[1:], spare) {
		g.failed(r.wait(), 1, "a newer run has taken over")
	}
	g.awaitAllRounds()
	g.expectNoLag(g.rounds * groupKeys / 2)
}

// One instance is frozen and another is killed. The third instance takes over all buckets, and gives some back when the
// frozen instance wakes up.
func testGroupOutlivesItsInstances(k *kafkaLake) {
	g := newInstanceGroup(k, "")
	const flags = "--group-timeout 2s"
	a := g.join(flags)
	b := g.join(flags)
	frozen := g.join(flags)
	g.awaitAssignments("1 1 2", a, b, frozen)
	g.sendRound()
	g.must(frozen.Process.Signal(syscall.SIGSTOP))
	g.sendRound()
	g.kill(b)
	g.sendRound()
	g.awaitAllRounds()
	g.must(frozen.Process.Signal(syscall.SIGCONT))
	g.sendRound()
	g.awaitAssignments("2 2", a, frozen)
	g.awaitAllRounds()
	g.stop(a, frozen)
	g.merger("verify", "t.sql")
}

// A group dies while one instance has read further than the other. The commands that need one position for the whole
// table must refuse, until a run has brought all buckets to the same position.
func testUnevenBuckets(k *kafkaLake) {
	g := newInstanceGroup(k, ", 'merger.on-error' = 'dead-letter'")
	a := g.join(longTimeout)
	b := g.join(longTimeout)
	g.awaitAssignments("2 2", a, b)
	g.sendRound()
	g.awaitAllRounds()
	g.eventually("both instances' positions", func() bool {
		return strings.Count(g.offsetsCSV(), ",20,20,0\n") == 2
	})
	g.must(b.Process.Signal(syscall.SIGSTOP))
	g.sendRound()
	for id := range groupKeys {
		g.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d,"n":"soon"}`, id)}, &kgo.Record{Value: []byte("{")})
	}
	g.eventually("one instance's commit", func() bool {
		return strings.Contains(g.offsetsByBucket(), ",120,120,0,")
	})
	g.kill(a)
	g.kill(b)

	g.expect("SELECT MIN(n), MAX(n) FROM t", "1,2")
	g.merger("verify", "t.sql")
	if offsets := g.offsetsCSV(); !strings.Contains(offsets, ",0,20,120,100\n") {
		g.Errorf("the offsets are not the lowest: %s", offsets)
	}
	g.fails(1, words("offsets t.sql --specific"), "different positions", "--until-caught-up")
	g.failsSQL(0, "ALTER TABLE t SET ('bucket' = '3')", "different positions")

	g.catchUpAlone()
	g.expect("SELECT MIN(n), MAX(n) FROM t", "2,2")
	g.expect("SELECT COUNT(*), SUM(`offset`) FROM t_dead_letters", "80,6360")
	g.sql("ALTER TABLE t SET ('bucket' = '3')")
	g.sendRound()
	g.merger(words("run t.sql --until-caught-up --group again")...)
	g.awaitAllRounds()
}

// Instances with a changed job replace the old instances one at a time. They may join only with the flag --replaces.
func testRollingUpgrade(k *kafkaLake) {
	g := newInstanceGroup(k, "")
	const flags = longTimeout + " "
	old := []*running{g.join(flags), g.join(flags)}
	g.awaitAssignments("2 2", old...)
	g.sendRound()
	const changed = "ALTER TABLE t ADD m INT; INSERT INTO t SELECT id, n, n"
	g.replaceInFile(filepath.Join(g.dir, "t.sql"), "INSERT INTO t SELECT *", changed)
	refusal := g.join(flags).wait()
	g.failed(refusal, 1, "the group runs the job", "--replaces")
	g.expect("SELECT COUNT(*) FROM `t$schemas`", "1")

	replaces := regexp.MustCompile(`--replaces \w+`).FindString(refusal.Error())
	first := g.join(flags + replaces)
	g.awaitAssignments("1 1 2", old[0], old[1], first)
	g.sendRound()
	g.stop(old[0])
	second := g.join(flags + replaces)
	g.awaitAssignments("1 1 2", old[1], first, second)
	g.stop(old[1])
	g.awaitAssignments("2 2", first, second)
	g.sendRound()
	g.awaitAllRounds()
	g.expect("SELECT COUNT(m) FROM t", fmt.Sprint(groupKeys))
	// The flag is needed only while an old instance is running.
	third := g.join(flags)
	g.awaitAssignments("1 1 2", first, second, third)
	g.stop(first, second, third)
}

// With schema evolution, each new field is added once, although both instances meet it.
func testGroupFollowsFields(k *kafkaLake) {
	const fields = 5
	g := newInstanceGroup(k, ", 'merger.schema-evolution' = 'true'")
	a := g.join(longTimeout)
	b := g.join(longTimeout)
	g.awaitAssignments("2 2", a, b)
	for g.rounds < fields {
		for id := range groupKeys {
			g.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d,"n":1,"f%d":%[1]d}`, id, g.rounds)})
		}
		g.rounds++
	}
	g.awaitAllRounds()
	g.stop(a, b)
	g.expect("SELECT COUNT(*) FROM t WHERE f0 = id AND f4 = id", fmt.Sprint(groupKeys))
	g.expect("SELECT COUNT(*) FROM `t$schemas`", fmt.Sprint(1+fields))
}

// Two independent jobs write different sequence groups of the same rows, and both commit as often as they can.
func testSeparateJobs(k *kafkaLake) {
	const table = `SET 'execution.checkpointing.interval' = '10 ms';
		CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a INT, a_seq INT, b INT, b_seq INT)
		WITH ('merge-engine' = 'partial-update', 'bucket' = '2',
			'fields.a_seq.sequence-group' = 'a', 'fields.a.aggregate-function' = 'sum',
			'fields.b_seq.sequence-group' = 'b', 'fields.b.aggregate-function' = 'sum');`
	g := &instanceGroup{kafkaLake: k}
	topicOfColumn := map[string]string{"a": k.topic, "b": k.topic + "-b"}
	g.create(topicOfColumn["b"])
	var jobs []*running
	for column, topic := range topicOfColumn {
		g.state += column
		g.topic = topic
		source := g.source("id INT, n INT", earliest+", 'format' = 'json', 'merger.source-name' = '"+column+"'")
		insert := fmt.Sprintf("INSERT INTO t (id, %s, %[1]s_seq) SELECT id, n, n FROM events", column)
		jobs = append(jobs, g.start("run", g.write(column+".sql", table+source+insert)))
	}
	for range 50 {
		for _, topic := range topicOfColumn {
			g.topic = topic
			g.sendRound()
		}
	}
	g.eventually("both jobs' sums", func() bool {
		return g.csv("SELECT COUNT(*) FROM t WHERE a = 50 AND b = 50") == fmt.Sprint(groupKeys)
	})
	g.stop(jobs...)
	g.merger("verify", "a.sql")
	g.merger("verify", "b.sql")

	// Each job's verification looks only at the columns that the job writes.
	g.sql("UPDATE t SET b = 0 WHERE id = 3")
	g.merger("verify", "a.sql")
	g.fails(1, words("verify b.sql"), "in 1 of 40 rows")
}

func testGroupFlags(k *kafkaLake) {
	k.job("t", earliest)
	k.fails(2, words("run t.sql --replaces 12"), "need --group")
	k.fails(2, words("run t.sql --group a/b"), "letters, digits")
	k.fails(2, words("run t.sql --group g --group-timeout 1ms"), "from 1s")
	k.fails(1, words("run t.sql --group g --group-timeout 1h"), "group.max.session.timeout.ms")
	k.fails(2, []string{"run", k.write("ddl.sql", sumTable("u")), "--group", "g"}, "reads Kafka")
}
