package integration

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The tests in this file change the query of an instance group's job while the table has dead letters. The job computes
// its key with an expression, so no instance can tell which bucket a bad record belongs to.

// computedKey is the job's expression for the key, unless a test changes it.
const computedKey = "CAST(id AS INT)"

// weightGroup is an instance group of two instances that sums weights by key. The weights are CSV text. The query
// starts with plainWeight, for which a weight such as "7 kg" is a bad record.
type weightGroup struct {
	*instanceGroup
	// owners holds the instance that owns bucket 0, and then the instance that owns bucket 1.
	owners [2]*running
}

// startWeightGroup starts the two instances, and waits until each owns one of the table's two buckets.
func startWeightGroup(t *testing.T) *weightGroup {
	g := &weightGroup{instanceGroup: &instanceGroup{kafkaLake: onOwnBroker(t)}}
	g.writeJob(computedKey, plainWeight)
	a := g.join(longTimeout)
	b := g.join(longTimeout)
	g.awaitAssignments("1 1", a, b)
	aOwnsBucket0 := regexp.MustCompile(fmt.Sprintf(`,0,[^,]*:%d/`, a.Process.Pid))
	g.owners = [2]*running{b, a}
	if aOwnsBucket0.MatchString(g.offsetsByBucket()) {
		g.owners = [2]*running{a, b}
	}
	return g
}

// writeJob writes t.sql, with the given expressions for the key and the weight.
func (g *weightGroup) writeJob(key, weight string) {
	g.write("t.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+
		sumTable("t")+
		g.source("id STRING, v STRING", earliest+", 'format' = 'csv', "+deadLetter)+
		"INSERT INTO t SELECT "+key+", "+weight+" FROM events")
}

// sendBadWeights sends a weight for each of four keys, which are spread over both buckets. It then waits until the
// table has the given total of dead letters.
func (g *weightGroup) sendBadWeights(weight string, totalDeadLetters int) {
	for id := 1; id <= 4; id++ {
		g.send(&kgo.Record{Value: fmt.Appendf(nil, "%d,%s", id, weight)})
	}
	g.eventually("the dead letters", func() bool {
		return g.csv("SELECT COUNT(*) FROM t_dead_letters") == fmt.Sprint(totalDeadLetters)
	})
}

// dieWithUnevenBuckets kills the owner of one bucket, lets the other instance read four bad records of "7 kg", and then
// kills that instance too. The two buckets are left at different positions.
func (g *weightGroup) dieWithUnevenBuckets(firstToDie int) {
	g.kill(g.owners[firstToDie])
	g.sendBadWeights("7 kg", 4)
	g.kill(g.owners[1-firstToDie])
}

// While the buckets are at different positions, the key's expression must not change, but the other expressions may.
// A replay then applies each dead letter exactly once, even after a change of the number of buckets.
func TestAChangedJobAfterAGroupHasDied(t *testing.T) {
	t.Parallel()
	for firstToDie := range 2 {
		t.Run(fmt.Sprint("the owner of bucket ", firstToDie, " dies first"), func(t *testing.T) {
			t.Parallel()
			g := startWeightGroup(t)
			g.dieWithUnevenBuckets(firstToDie)

			g.writeJob(computedKey+" + 1", mendedWeight)
			g.fails(1, words("run t.sql --until-caught-up"), "computes the key", "merger run --until-caught-up")

			g.writeJob(computedKey, mendedWeight)
			g.catchUpAlone()
			g.merger("verify", "t.sql")
			if firstToDie == 1 {
				g.sql("ALTER TABLE t SET ('bucket' = '3')")
			}
			g.replays("t.sql", "default.t,4,0,0")
			g.expect("SELECT * FROM t ORDER BY id", "1,7 2,7 3,7 4,7")
		})
	}
}

// During a rolling upgrade, the new instance can read records that the old instance stores as dead letters. A replay
// must not count those records a second time.
func TestBadRecordsDuringARollingUpgrade(t *testing.T) {
	t.Parallel()
	g := startWeightGroup(t)
	g.sendBadWeights("1 kg", 4)
	g.stop(g.owners[0])
	old := g.owners[1]

	g.writeJob(computedKey, mendedWeight)
	fingerprint := regexp.MustCompile(`"job": ?"(\w+)"`).FindStringSubmatch(old.log())[1]
	upgraded := g.join(longTimeout + " --replaces " + fingerprint)
	g.awaitAssignments("1 1", old, upgraded)
	g.sendBadWeights("2 kg", 8)
	g.stop(old, upgraded)

	g.catchUpAlone()
	g.replays("t.sql", "default.t,8,0,0")
	g.expect("SELECT * FROM t ORDER BY id", "1,3 2,3 3,3 4,3")
}

// In merger's first release, only the owner of bucket 0 stored a bad record whose bucket was unknown. The other
// instances skipped the record and left no trace. A table in that state must not lose the record.
func TestBucketsThatTheFirstReleaseLeftUnevenLoseNoBadRecord(t *testing.T) {
	t.Parallel()
	g := startWeightGroup(t)
	g.dieWithUnevenBuckets(0)
	// Remove what the first release would not have written: the dead letters, and the snapshot's field "routings".
	g.sql("DELETE FROM t_dead_letters")
	newest := g.filesOf("snapshot/snapshot-" + g.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`"))[0]
	g.replaceInFile(newest, "routings", "unknown")

	g.catchUpAlone()
	g.writeJob(computedKey, mendedWeight)
	g.replays("t.sql", "default.t,4,0,0")
	g.expect("SELECT * FROM t ORDER BY id", "1,7 2,7 3,7 4,7")
}
