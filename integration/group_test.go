package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/scratch"
)

const groupKeys = 40

// crowd is the instances of a job that sums a topic into a table of four buckets.
type crowd struct {
	*kafkaLake
	rounds int
}

func newCrowd(k *kafkaLake, options string) *crowd {
	job, err := os.ReadFile(k.job("t", earliest+options))
	k.must(err)
	k.write("t.sql", strings.Replace(string(job), "'bucket' = '2'", "'bucket' = '4'", 1))
	return &crowd{kafkaLake: k}
}

func (c *crowd) join(flags string) *running {
	c.state = scratch.Folder(c.T)
	return c.launch(words("run t.sql --group " + c.topic + " " + flags)...)
}

// round adds 1 to every key.
func (c *crowd) round() {
	var records []*kgo.Record
	for id := range groupKeys {
		records = append(records, &kgo.Record{Topic: c.topic, Partition: int32((id + c.rounds) % 2), Value: fmt.Appendf(nil, `{"id":%d,"n":1}`, id)})
	}
	c.send(records...)
	c.rounds++
}

func (c *crowd) awaitRounds() {
	c.Helper()
	want := fmt.Sprint(groupKeys, ",", c.rounds, ",", c.rounds)
	c.eventually("the sums "+want, func() bool { return c.csv("SELECT COUNT(*), MIN(n), MAX(n) FROM t") == want })
}

// awaitShares waits until the table shows some instances as the owners of so many buckets each, in any order.
func (c *crowd) awaitShares(want string, instances ...*running) {
	c.Helper()
	c.eventually("shares of "+want+" buckets", func() bool {
		var sizes []string
		shown, _ := c.command(words("offsets t.sql --buckets --output csv")...).Output()
		for _, r := range instances {
			owned := regexp.MustCompile(fmt.Sprintf(`(?m)^[^,]*,[^,]*,[^,]*,0,.*,([^,]*),[^,]*:%d/`, r.Process.Pid)).FindAllStringSubmatch(string(shown), -1)
			size := 0
			for _, match := range owned {
				size += len(words(strings.Replace(match[1], "all", "0 1 2 3", 1)))
			}
			sizes = append(sizes, fmt.Sprint(size))
		}
		slices.Sort(sizes)
		return strings.Join(sizes, " ") == want
	})
}

func (c *crowd) stop(instances ...*running) {
	c.Helper()
	for _, r := range instances {
		c.must(r.signal(syscall.SIGTERM))
	}
}

func (r *running) starts() int { return strings.Count(r.log(), " started ") }

func testGroupGrowsAndShrinks(k *kafkaLake) {
	c := newCrowd(k, "")
	c.round()
	c.merger(words("run t.sql --until-caught-up")...)
	var all []*running
	for _, shares := range []string{"4", "2 2", "1 1 2", "1 1 1 1"} {
		all = append(all, c.join("--group-timeout 5m"))
		c.round()
		c.awaitShares(shares, all...)
	}
	// Each instance logs its start before it commits this round.
	c.round()
	c.awaitRounds()
	spare := c.join("--group-timeout 5m")
	starts := fmt.Sprint(all[1].starts(), all[2].starts(), all[3].starts())
	c.eventually("the spare", func() bool { return strings.Contains(spare.log(), "waits as a spare") })
	c.stop(all[0])
	c.round()
	c.awaitShares("1 1 1 1", spare, all[1], all[2], all[3])
	if now := fmt.Sprint(all[1].starts(), all[2].starts(), all[3].starts()); now != starts {
		c.Errorf("instances whose buckets have not moved began again: %s times, and then %s", starts, now)
	}
	c.awaitRounds()
	c.merger("verify", "t.sql")
	// One that runs alone takes the table from them all.
	c.round()
	c.state += "-alone"
	c.merger(words("run t.sql --until-caught-up")...)
	for _, r := range append(all[1:], spare) {
		c.failed(r.wait(), 1, "a newer run has taken over")
	}
	c.awaitRounds()
	c.expectNoLag(c.rounds * groupKeys / 2)
}

func testGroupOutlivesItsInstances(k *kafkaLake) {
	c := newCrowd(k, "")
	const flags = "--group-timeout 2s"
	a := c.join(flags)
	b := c.join(flags)
	frozen := c.join(flags)
	c.awaitShares("1 1 2", a, b, frozen)
	c.round()
	c.must(frozen.Process.Signal(syscall.SIGSTOP))
	c.round()
	c.kill(b)
	c.round()
	c.awaitRounds()
	c.must(frozen.Process.Signal(syscall.SIGCONT))
	c.round()
	c.awaitShares("2 2", a, frozen)
	c.awaitRounds()
	c.stop(a, frozen)
	c.merger("verify", "t.sql")
}

func testUnevenBuckets(k *kafkaLake) {
	c := newCrowd(k, ", 'merger.on-error' = 'dead-letter'")
	a := c.join("--group-timeout 5m")
	b := c.join("--group-timeout 5m")
	c.awaitShares("2 2", a, b)
	c.round()
	c.awaitRounds()
	c.eventually("both instances' positions", func() bool {
		return strings.Count(c.merger(words("offsets t.sql --output csv")...), ",20,20,0\n") == 2
	})
	c.must(b.Process.Signal(syscall.SIGSTOP))
	c.round()
	for id := range groupKeys {
		c.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d,"n":"soon"}`, id)}, &kgo.Record{Value: []byte("{")})
	}
	c.eventually("one instance's commit", func() bool {
		return strings.Contains(c.merger(words("offsets t.sql --buckets --output csv")...), ",120,120,0,")
	})
	c.kill(a)
	c.kill(b)

	c.expect("SELECT MIN(n), MAX(n) FROM t", "1,2")
	c.merger("verify", "t.sql")
	if shown := c.merger(words("offsets t.sql --output csv")...); !strings.Contains(shown, ",0,20,120,100\n") {
		c.Errorf("the offsets are not the lowest: %s", shown)
	}
	c.fails(1, words("offsets t.sql --specific"), "different positions", "--until-caught-up")
	c.fails(0, []string{"sql", "ALTER TABLE t SET ('bucket' = '3')"}, "different positions")

	c.merger(words("run t.sql --until-caught-up")...)
	c.expect("SELECT MIN(n), MAX(n) FROM t", "2,2")
	c.expect("SELECT COUNT(*), SUM(`offset`) FROM t_dead_letters", "80,6360")
	c.sql("ALTER TABLE t SET ('bucket' = '3')")
	c.round()
	c.merger(words("run t.sql --until-caught-up --group again")...)
	c.awaitRounds()
}

func testRollingUpgrade(k *kafkaLake) {
	c := newCrowd(k, "")
	const flags = "--group-timeout 5m "
	old := []*running{c.join(flags), c.join(flags)}
	c.awaitShares("2 2", old...)
	c.round()
	job, err := os.ReadFile(c.dir + "/t.sql")
	c.must(err)
	c.write("t.sql", strings.Replace(string(job), "INSERT INTO t SELECT *", "ALTER TABLE t ADD m INT; INSERT INTO t SELECT id, n, n", 1))
	refusal := c.join(flags).wait()
	c.failed(refusal, 1, "the group runs the job", "--replaces")
	c.expect("SELECT COUNT(*) FROM `t$schemas`", "1")

	replaces := regexp.MustCompile(`--replaces \w+`).FindString(refusal.Error())
	first := c.join(flags + replaces)
	c.awaitShares("1 1 2", old[0], old[1], first)
	c.round()
	c.stop(old[0])
	second := c.join(flags + replaces)
	c.awaitShares("1 1 2", old[1], first, second)
	c.stop(old[1])
	c.awaitShares("2 2", first, second)
	c.round()
	c.awaitRounds()
	c.expect("SELECT COUNT(m) FROM t", fmt.Sprint(groupKeys))
	// The flag is needed only while an old one runs.
	third := c.join(flags)
	c.awaitShares("1 1 2", first, second, third)
	c.stop(first, second, third)
}

func testGroupFollowsFields(k *kafkaLake) {
	const fields = 5
	c := newCrowd(k, ", 'merger.schema-evolution' = 'true'")
	a := c.join("--group-timeout 5m")
	b := c.join("--group-timeout 5m")
	c.awaitShares("2 2", a, b)
	for c.rounds < fields {
		for id := range groupKeys {
			c.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d,"n":1,"f%d":%[1]d}`, id, c.rounds)})
		}
		c.rounds++
	}
	c.awaitRounds()
	c.stop(a, b)
	c.expect("SELECT COUNT(*) FROM t WHERE f0 = id AND f4 = id", fmt.Sprint(groupKeys))
	c.expect("SELECT COUNT(*) FROM `t$schemas`", fmt.Sprint(1+fields))
}

func testSeparateJobs(k *kafkaLake) {
	c := &crowd{kafkaLake: k}
	jobs := []*running{}
	topics := map[string]string{"a": k.topic, "b": k.topic + "-b"}
	c.create(topics["b"])
	for name, topic := range topics {
		c.state += name
		c.topic = topic
		jobs = append(jobs, c.start("run", c.write(name+".sql", `SET 'execution.checkpointing.interval' = '10 ms';
			CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a INT, a_seq INT, b INT, b_seq INT) WITH ('merge-engine' = 'partial-update', 'bucket' = '2',
				'fields.a_seq.sequence-group' = 'a', 'fields.b_seq.sequence-group' = 'b', 'fields.a.aggregate-function' = 'sum', 'fields.b.aggregate-function' = 'sum');`+
			c.source("id INT, n INT", earliest+", 'format' = 'json', 'merger.source-name' = '"+name+"'")+
			fmt.Sprintf("INSERT INTO t (id, %s, %[1]s_seq) SELECT id, n, n FROM events", name))))
	}
	for range 50 {
		for _, c.topic = range topics {
			c.round()
		}
	}
	c.eventually("both jobs' sums", func() bool { return c.csv("SELECT COUNT(*) FROM t WHERE a = 50 AND b = 50") == fmt.Sprint(groupKeys) })
	c.stop(jobs...)
	c.merger("verify", "a.sql")
	c.merger("verify", "b.sql")
	c.sql("UPDATE t SET b = 0 WHERE id = 3")
	c.merger("verify", "a.sql")
	c.fails(1, words("verify b.sql"), "in 1 of 40 rows")
}

func testGroupFlags(k *kafkaLake) {
	k.job("t", earliest)
	k.fails(2, words("run t.sql --replaces 12"), "need --group")
	k.fails(2, words("run t.sql --group a/b"), "letters, digits")
	k.fails(2, words("run t.sql --group g --group-timeout 1ms"), "from 1s")
	k.fails(1, words("run t.sql --group g --group-timeout 1h"), "group.max.session.timeout.ms")
	k.fails(2, []string{"run", k.write("ddl.sql", sumTable("u")), "--group", "g"}, "reads Kafka")
}
