package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/scratch"
)

const (
	// groupKeys is the number of keys that sendRound adds to.
	groupKeys = 40
	// longTimeout is a flag that keeps an instance in its group even if the instance is killed, frozen or starved of
	// CPU time. Buckets then move only when an instance joins or leaves.
	longTimeout = "--group-timeout 5m"
)

// instanceGroup starts and watches the instances that share the job in t.sql.
type instanceGroup struct {
	*kafkaLake
	// rounds is how many times sendRound has been called, and so the right sum for every key.
	rounds int
}

// newInstanceGroup writes a job that sums the topic into a table t of four buckets. It starts no instance. The source
// options are either empty or start with a comma.
func newInstanceGroup(k *kafkaLake, sourceOptions string) *instanceGroup {
	k.replaceInFile(k.job("t", earliest+sourceOptions), "'bucket' = '2'", "'bucket' = '4'")
	return &instanceGroup{kafkaLake: k}
}

// join starts another instance, with an empty state directory.
func (g *instanceGroup) join(flags string) *running {
	g.state = scratch.Folder(g.T)
	return g.launch(words("run t.sql --group " + g.topic + " " + flags)...)
}

// stop asks instances to leave, one after another, and checks that each exits cleanly.
func (g *instanceGroup) stop(instances ...*running) {
	g.Helper()
	for _, r := range instances {
		g.must(r.signal(syscall.SIGTERM))
	}
}

// catchUpAlone runs the job to the end of the topic, as a single process outside the group.
func (g *instanceGroup) catchUpAlone() {
	g.Helper()
	g.merger(words("run t.sql --until-caught-up")...)
}

// sendRound sends records that add 1 to every key. A key's records alternate between the two partitions.
func (g *instanceGroup) sendRound() {
	var records []*kgo.Record
	for id := range groupKeys {
		records = append(records, &kgo.Record{
			Topic:     g.topic,
			Partition: int32((id + g.rounds) % 2),
			Value:     fmt.Appendf(nil, `{"id":%d,"n":1}`, id),
		})
	}
	g.send(records...)
	g.rounds++
}

// awaitAllRounds waits until the table counts every round exactly once for every key.
func (g *instanceGroup) awaitAllRounds() {
	g.Helper()
	want := fmt.Sprint(groupKeys, ",", g.rounds, ",", g.rounds)
	g.eventually("the sums "+want, func() bool { return g.csv("SELECT COUNT(*), MIN(n), MAX(n) FROM t") == want })
}

// offsetsCSV returns the output of merger offsets, which has the lowest position among the buckets for each partition.
func (g *instanceGroup) offsetsCSV() string {
	return g.merger(words("offsets t.sql --output csv")...)
}

// offsetsByBucket returns the output of merger offsets --buckets. Each row ends with a list of buckets and their owner.
func (g *instanceGroup) offsetsByBucket() string {
	return g.merger(words("offsets t.sql --buckets --output csv")...)
}

// awaitAssignments waits until the table records the instances as the owners of the wanted numbers of buckets. The
// numbers are sorted: "1 1 2" means that any one of three instances owns two buckets, and the others own one each.
func (g *instanceGroup) awaitAssignments(want string, instances ...*running) {
	g.Helper()
	g.eventually("assignments of "+want+" buckets", func() bool {
		// The command fails until the first instance has created the table.
		offsets, _ := g.command(words("offsets t.sql --buckets --output csv")...).Output()
		var counts []string
		for _, r := range instances {
			counts = append(counts, fmt.Sprint(bucketsOwned(string(offsets), r.Process.Pid)))
		}
		slices.Sort(counts)
		return strings.Join(counts, " ") == want
	})
}

// bucketsOwned counts the buckets of a process in the output of offsetsByBucket. It looks at the rows of partition 0.
func bucketsOwned(offsets string, pid int) (count int) {
	row := regexp.MustCompile(fmt.Sprintf(`(?m)^[^,]*,[^,]*,[^,]*,0,.*,([^,]*),[^,]*:%d/`, pid))
	for _, match := range row.FindAllStringSubmatch(offsets, -1) {
		buckets := strings.Replace(match[1], "all", "0 1 2 3", 1)
		count += len(words(buckets))
	}
	return count
}

// starts returns how often an instance has started its job. It starts again whenever its assignment changes.
func (r *running) starts() int { return strings.Count(r.log(), " started ") }
