package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// weighers is a group that sums CSV records by a computed key, so that no bucket can tell whose a bad record is.
type weighers struct{ *crowd }

func (w weighers) writeJob(key, weight string) {
	w.write("t.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+sumTable("t")+
		w.source("id STRING, v STRING", earliest+", 'format' = 'csv', "+deadLetter)+
		"INSERT INTO t SELECT "+key+", "+weight+" FROM events")
}

// sendWeights sends a record for each of four keys, which lie in both buckets.
func (w weighers) sendWeights(weight string) {
	for id := 1; id <= 4; id++ {
		w.send(&kgo.Record{Value: fmt.Appendf(nil, "%d,%s", id, weight)})
	}
}

// startPair returns the instances of the buckets 0 and 1.
func (w weighers) startPair() [2]*running {
	a := w.join("--group-timeout 5m")
	b := w.join("--group-timeout 5m")
	w.awaitShares("1 1", a, b)
	owner := regexp.MustCompile(fmt.Sprintf(`,0,[^,]*:%d/`, a.Process.Pid))
	if owner.MatchString(w.merger(words("offsets t.sql --buckets --output csv")...)) {
		return [2]*running{a, b}
	}
	return [2]*running{b, a}
}

func (w weighers) awaitLetters(count string) {
	w.eventually("the letters", func() bool { return w.csv("SELECT COUNT(*) FROM t_dead_letters") == count })
}

func TestAChangedJobAfterAGroupHasDied(t *testing.T) {
	t.Parallel()
	const key = "CAST(id AS INT)"
	for first := range 2 {
		t.Run(fmt.Sprint("the bucket ", first, " dies first"), func(t *testing.T) {
			t.Parallel()
			w := weighers{&crowd{kafkaLake: onOwnBroker(t)}}
			w.writeJob(key, plainWeight)
			pair := w.startPair()
			w.kill(pair[first])
			w.sendWeights("7 kg")
			w.awaitLetters("4")
			w.kill(pair[1-first])

			w.writeJob(key+" + 1", mendedWeight)
			w.fails(1, words("run t.sql --until-caught-up"), "computes the key", "merger run --until-caught-up")

			w.writeJob(key, mendedWeight)
			w.merger(words("run t.sql --until-caught-up")...)
			w.merger("verify", "t.sql")
			if first == 1 {
				w.sql("ALTER TABLE t SET ('bucket' = '3')")
			}
			w.replays("t.sql", "default.t,4,0,0")
			w.expect("SELECT * FROM t ORDER BY id", "1,7 2,7 3,7 4,7")
		})
	}
}

func TestBadRecordsDuringARollingUpgrade(t *testing.T) {
	t.Parallel()
	const key = "CAST(id AS INT)"
	w := weighers{&crowd{kafkaLake: onOwnBroker(t)}}
	w.writeJob(key, plainWeight)
	old := w.startPair()
	w.sendWeights("1 kg")
	w.awaitLetters("4")
	w.must(old[0].signal(syscall.SIGTERM))

	w.writeJob(key, mendedWeight)
	fingerprint := regexp.MustCompile(`"job": ?"(\w+)"`).FindStringSubmatch(old[1].log())[1]
	upgraded := w.join("--group-timeout 5m --replaces " + fingerprint)
	w.awaitShares("1 1", old[1], upgraded)
	w.sendWeights("2 kg")
	w.awaitLetters("8")
	w.stop(old[1], upgraded)

	w.merger(words("run t.sql --until-caught-up")...)
	w.replays("t.sql", "default.t,8,0,0")
	w.expect("SELECT * FROM t ORDER BY id", "1,3 2,3 3,3 4,3")
}

// Under the first release, the bucket 0 alone set such a record aside, and the others left no trace of it.
func TestBucketsThatTheFirstReleaseLeftUnevenLoseNoBadRecord(t *testing.T) {
	t.Parallel()
	const key = "CAST(id AS INT)"
	w := weighers{&crowd{kafkaLake: onOwnBroker(t)}}
	w.writeJob(key, plainWeight)
	pair := w.startPair()
	w.kill(pair[0])
	w.sendWeights("7 kg")
	w.awaitLetters("4")
	w.kill(pair[1])
	w.sql("DELETE FROM t_dead_letters")
	snapshot := "warehouse/default.db/t/snapshot/snapshot-" + w.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`")
	text, err := os.ReadFile(filepath.Join(w.dir, snapshot))
	w.must(err)
	w.write(snapshot, strings.Replace(string(text), "routings", "unknown", 1))

	w.merger(words("run t.sql --until-caught-up")...)
	w.writeJob(key, mendedWeight)
	w.replays("t.sql", "default.t,4,0,0")
	w.expect("SELECT * FROM t ORDER BY id", "1,7 2,7 3,7 4,7")
}
