package integration

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const resetToEarliest = ", 'properties.auto.offset.reset' = 'earliest'"

// consumerGroup returns the source option that names a consumer group.
func consumerGroup(name string) string { return "'properties.group.id' = '" + name + "'" }

// expectGroupOffsets checks a consumer group's committed offsets in the topic's two partitions, given in the form "3
// 2".
func (k *kafkaLake) expectGroupOffsets(group, want string) {
	k.Helper()
	offsets, err := k.admin.FetchOffsets(k.Context(), group)
	k.must(err)
	if got := fmt.Sprint(offsets[k.topic][0].At, " ", offsets[k.topic][1].At); got != want {
		k.Errorf("the group %s shows %s, want %s", group, got, want)
	}
}

// merger commits its progress to the consumer group, for monitoring. Those offsets must not count as a start: a second
// table that starts from the group must read the same records as the first table did.
func testOwnOffsets(k *kafkaLake) {
	k.sendTimed()
	unused := consumerGroup(k.topic + "-unused")
	k.catchUp("t", unused+resetToEarliest, "31")
	k.expectGroupOffsets(k.topic+"-unused", "3 2")
	k.catchUp("again", unused+resetToEarliest, "31")
	k.fails(1, []string{"run", k.job("unset", unused)}, "has no offset", "do not count")
	bounded := earliest + ", 'scan.bounded.mode' = 'group-offsets', "
	k.fails(1, []string{"run", k.job("endless", bounded+unused)}, "has no offset", "scan.bounded.mode")

	// sendTimed has left this consumer group at the offsets 2 and 1, as another program would have.
	inherited := consumerGroup(k.topic)
	for _, table := range words("first second third") {
		k.catchUp(table, inherited, "20")
		k.expectGroupOffsets(k.topic, "3 2")
	}
	k.catchUp("bounded", bounded+inherited, "11")
	k.fails(1, []string{"adopt", k.job("adopted", inherited), "--from", tableFolder(k.warehouse, "first"), "--yes"},
		"merger's own", "before merger they were 'partition:0,offset:2;partition:1,offset:1'", "--offsets")
}

// merger marks the offsets that it commits as its own. Earlier releases committed offsets with a leader epoch and
// without that mark. A new table must refuse to start from such offsets.
func testUnmarkedOffsets(k *kafkaLake) {
	k.send(append(amounts(0, 1, 2), amounts(1, 4)...)...)
	group := consumerGroup(k.topic) + resetToEarliest
	k.catchUp("t", group, "7")
	var offsets kadm.Offsets
	offsets.AddOffset(k.topic, 0, 2, 0)
	offsets.AddOffset(k.topic, 1, 1, 0)
	k.must(k.admin.CommitAllOffsets(k.Context(), k.topic, offsets))
	k.fails(1, []string{"run", k.job("u", group)}, "an earlier merger", "'partition:0,offset:2;partition:1,offset:1'")

	// The table that has committed those offsets goes on, and marks its next offsets.
	k.send(amounts(0, 8)...)
	k.catchUp("t", group, "15")
	k.catchUp("u", group, "15")
}

// If the specific offsets leave out a partition, that partition starts at the consumer group's offset, or without a
// group at its beginning.
func testOmittedPartition(k *kafkaLake) {
	k.sendTimed()
	const specific = "'scan.startup.mode' = 'specific-offsets', " +
		"'scan.startup.specific-offsets' = 'partition:0,offset:1'"
	k.catchUp("grouped", specific+", "+consumerGroup(k.topic), "22")
	k.catchUp("ungrouped", specific, "30")
}

// The job is to start at a time in the future, while records keep arriving. It must start at the topic's end, and then
// miss nothing.
func testTimestampInABusyTopic(k *kafkaLake) {
	ctx, stop := context.WithCancel(k.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ctx.Err() == nil {
			k.client.ProduceSync(ctx, amounts(0, 0)...)
		}
	})
	defer sending.Wait()
	defer stop()
	millis := time.Now().Add(time.Hour).UnixMilli()
	start := fmt.Sprintf("'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '%d'", millis)
	for i := range 3 {
		k.merger("run", k.job(fmt.Sprint("t", i), start), "--until-caught-up")
	}
	stop()
	sending.Wait()
	k.send(amounts(0, 1)...)
	k.catchUp("t0", start, "1")
}

func testStartupModes(k *kafkaLake) {
	millis := k.sendTimed()
	group := "'properties.group.id' = '" + k.topic + "'"
	k.catchUp("t", earliest, "31")
	k.catchUp("timed", "'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '"+millis+"'", "22")
	k.catchUp("specific", "'scan.startup.mode' = 'specific-offsets', "+
		"'scan.startup.specific-offsets' = 'partition:0,offset:1;partition:1,offset:2'", "6")
	k.catchUp("grouped", group, "20")
	k.fails(1, []string{"run", k.job("ungrouped", "'properties.group.id' = 'new'")}, "has no offset",
		"auto.offset.reset")
	k.catchUp("latest", "'scan.startup.mode' = 'latest-offset'", "")

	// The first run has committed its start position, so a record that arrives between the runs is not skipped.
	k.send(amounts(1, 32)...)
	k.catchUp("latest", "'scan.startup.mode' = 'latest-offset'", "32")
	k.catchUp("grouped", group, "52")
	offsets, err := k.admin.FetchOffsets(k.Context(), k.topic)
	k.must(err)
	if offsets[k.topic][1].At != 3 {
		k.Errorf("the group shows %v", offsets)
	}
}

// Each bounded mode makes the job end by itself, at another point of the topic.
func testBoundedModes(k *kafkaLake) {
	millis := k.sendTimed()
	for i, c := range []struct{ mode, sum string }{
		{"'latest-offset'", "31"},
		{"'timestamp', 'scan.bounded.timestamp-millis' = '" + millis + "'", "9"},
		{"'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:2'", "3"},
		{"'group-offsets', 'properties.group.id' = '" + k.topic + "'", "11"},
	} {
		table := fmt.Sprint("t", i)
		k.merger("run", k.job(table, earliest+", 'scan.bounded.mode' = "+c.mode))
		k.expect("SELECT n FROM "+table, c.sum)
	}
}

// A job must stop if retention has removed records that it has not read, or if its topic has been created anew.
func testLostOffsets(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	k.catchUp("t", earliest, "1")
	k.send(amounts(0, 2, 4, 8)...)
	k.deleteRecordsBelow(3)
	k.fails(1, words("run t.sql"), "lost offsets 1 to 2")
	k.fails(1, words("check t.sql"), "lost offsets 1 to 2")
	k.merger(words("offsets t.sql --reset available")...)
	k.catchUp("t", earliest, "9")

	_, err := k.admin.DeleteTopic(k.Context(), k.topic)
	k.must(err)
	k.create(k.topic)
	k.fails(1, words("run t.sql"), "deleted and created again")
	k.must(k.connect().ProduceSync(k.Context(), amounts(0, 16, 16, 16, 16, 16)...).FirstErr())
	k.fails(1, words("run t.sql"), "deleted and created again", "--reset available")
	k.expect("SELECT n FROM t", "9")
	k.merger(words("offsets t.sql --reset available")...)
	k.catchUp("t", earliest, "89")
}

// merger offsets shows and resets a table's positions. A reset fences the running job.
func testOffsets(k *kafkaLake) {
	offsets := func(flags, want string) {
		k.Helper()
		got := strings.Join(lines(k.merger(words("offsets t.sql --output csv " + flags)...))[1:], " ")
		got = strings.ReplaceAll(got, "default.t,events,offsets,", "")
		if !regexp.MustCompile("^" + want + "$").MatchString(got) {
			k.Errorf("offsets %s: got %s, want %s", flags, got, want)
		}
	}
	job := k.job("t", earliest)
	millis := k.sendTimed()
	k.fails(1, words("offsets t.sql --reset latest"), "has not read the source")
	r := k.start("run", job)
	k.awaitSum("31")
	offsets("--reset partition:1,offset:1", "0,3,3,0 1,1,2,1")
	k.failed(r.wait(), 1, "taken over")
	offsets("--specific", `"partition:0,offset:3;partition:1,offset:1"`)
	k.catchUp("t", earliest, "47")
	offsets("--reset timestamp:"+millis, "0,1,3,2 1,1,2,1")
	offsets("--reset latest --history", `1,2,1,\S+Z 0,3,1,\S+ 1,2,1,\S+ 0,1,3,\S+ 1,1,2,\S+`)
	k.fails(1, words("offsets t.sql --reset partition:0,offset:9"), "holds 0 to 3")
	k.fails(2, words("offsets t.sql --reset soon"), "available, earliest")
	k.fails(2, words("offsets t.sql --source other"), "merger check lists them")
}
