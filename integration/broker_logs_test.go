//go:build interop

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A job reads a compacted topic. Compaction has removed records from the middle of the log, and has left only an empty
// batch at its end.
func TestSlowCompactedTopic(t *testing.T) {
	t.Parallel()
	broker := startBroker(t, "PEER_PROPERTIES=log.cleaner.backoff.ms=200\nlog.cleaner.dedupe.buffer.size=4194304")
	k := newKafkaLake(t, broker.Address, "compacted")
	var configs []kadm.AlterConfig
	for _, pair := range words("cleanup.policy=compact min.cleanable.dirty.ratio=0 delete.retention.ms=0") {
		name, text, _ := strings.Cut(pair, "=")
		configs = append(configs, kadm.AlterConfig{Name: name, Value: &text})
	}
	altered, err := k.admin.AlterTopicConfigs(k.Context(), configs, k.topic)
	k.must(errors.Join(err, altered[0].Err))
	// An amount of 0 stands for a tombstone.
	send := func(key string, n int) {
		record := amounts(0, n)[0]
		record.Key = []byte(key)
		if n == 0 {
			record.Value = nil
		}
		k.send(record)
	}
	send("a", 1)
	k.catchUp("t", earliest, "1")
	for _, n := range []int{2, 4, 8} {
		send("b", n)
	}
	send("c", 16)
	send("c", 0)
	storedOffsets := func() (offsets []int64) {
		fromTheStart := map[string]map[int32]kgo.Offset{k.topic: {0: kgo.NewOffset().AtStart()}}
		client := k.connect(kgo.ConsumePartitions(fromTheStart))
		defer client.Close()
		for record := range client.PollFetches(k.Context()).RecordsAll() {
			offsets = append(offsets, record.Offset)
		}
		return offsets
	}
	// Kafka's cleaner never compacts the newest segment, so the test adds an empty segment, as a crash can. The cleaner
	// needs one pass to mark the tombstone, and a second pass to remove it.
	for _, left := range [][]int64{{0, 3, 5}, {0, 3}} {
		broker.Kill()
		folder := filepath.Join(broker.Folder, "log")
		k.must(os.WriteFile(filepath.Join(folder, "compacted-0", "00000000000000000006.log"), nil, 0o600))
		k.must(os.WriteFile(filepath.Join(folder, "cleaner-offset-checkpoint"), nil, 0o600))
		k.must(broker.Start(t.Context()))
		k.eventually(fmt.Sprint("the cleaner to leave ", left), func() bool {
			return slices.Equal(storedOffsets(), left)
		})
	}
	k.catchUp("t", earliest, "9")
	k.expectNoLag(6)
	verify := k.command("verify", "t.sql")
	if log, err := verify.CombinedOutput(); err != nil || !strings.Contains(string(log), "the topic is compacted") {
		k.Errorf("verify: %v\n%s", err, log)
	}
}

// The broker loses the end of its log, as after an unclean leader election. Both a running job and a stopped job must
// notice, and must not go on until the user resets their offsets.
func TestSlowTruncation(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	k := newKafkaLake(t, broker.Address, "cut")
	k.send(amounts(0, 1)...)
	segment := filepath.Join(broker.Folder, "log", "cut-0", "00000000000000000000.log")
	first, err := os.Stat(segment)
	k.must(err)
	k.send(amounts(0, 2, 4)...)
	k.catchUp("stopped", earliest, "7")
	r := k.start("run", k.job("t", earliest))
	k.awaitSum("7")

	broker.Kill()
	k.must(os.Truncate(segment, first.Size()))
	k.must(broker.Start(t.Context()))
	k.failed(r.wait(), 1, "partition 0 was truncated", "offsets 1 to 2")
	k.fails(1, words("run stopped.sql"), "partition 0 was truncated", "offsets 1 to 2")

	// Once the log has grown past the job's position again, only the leader epoch shows that it was truncated.
	k.must(k.connect().ProduceSync(t.Context(), amounts(0, 8, 16, 32)...).FirstErr())
	k.fails(1, words("run stopped.sql --until-caught-up"), "partition 0 was truncated", "offsets 1 to 2",
		"--reset 'partition:0,offset:1'")
	k.expect("SELECT n FROM stopped", "7")
	k.merger(words("offsets stopped.sql --reset partition:0,offset:1")...)
	k.catchUp("stopped", earliest, "63")
}
