// Package wide4 makes the events of the headline benchmark.
//
// Four topics of four partitions each feed one sequence group of ten columns. A tenth of the events are late. Keys are
// uniform, which is the hard case: a checkpoint touches rows all over the table.
package wide4

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

const groups = 4

// The scripts, which run unchanged on merger and on Flink.
var (
	Job    = peer.Path("internal/wide4/job.sql")
	Totals = peer.Path("internal/wide4/totals.sql")
	Digest = peer.Path("internal/wide4/digest.sql")
)

// Env returns the variables that the scripts need.
func Env(warehouse, brokers, prefix string) []string {
	return []string{"WAREHOUSE=" + warehouse, "BROKERS=" + brokers, "PREFIX=" + prefix, "DV=true"}
}

var statuses = []string{"created", "paid", "packed", "shipped", "delivered", "returned", "cancelled", "on hold"}

// newest is what the totals need of a group's newest event.
type newest struct {
	seq int64
	qty int32
}

// Produce creates and fills the topics, and returns the line that Totals prints for the right table.
func Produce(ctx context.Context, brokers, prefix string, events, keys int) (totals string, err error) {
	random, rows, hits := rand.New(rand.NewPCG(1, 0)), make([][groups]newest, keys), int64(0)
	err = produce(ctx, brokers, prefix, events, func(i int) (int, []byte) {
		key, seq := random.IntN(keys), 2*int64(events+i)
		// Late events take odd sequences, so they never tie with punctual ones.
		if random.IntN(10) == 0 {
			seq -= 2*random.Int64N(int64(events)) + 1
		}
		stored := &rows[key][i%groups]
		if seq == stored.seq {
			seq -= 2
		}
		qty, hit := random.Int32N(1000), random.Int64N(10)
		if hits += hit; seq > stored.seq {
			*stored = newest{seq, qty}
		}
		return key, message(random, key, newest{seq, qty}, hit)
	})
	return spellTotals(rows, hits), err
}

// produce creates the topics, and sends messages to each in turn.
func produce(ctx context.Context, brokers, prefix string, events int, next func(i int) (key int, message []byte)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	if err != nil {
		return err
	}
	defer client.Close()
	topics := []string{prefix + "-a", prefix + "-b", prefix + "-c", prefix + "-d"}
	created, err := kadm.NewClient(client).CreateTopics(ctx, 4, 1, nil, topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	var failure atomic.Pointer[error]
	sent := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(&err)
		}
	}
	for i := range events {
		key, message := next(i)
		client.Produce(ctx, &kgo.Record{Topic: topics[i%groups], Key: strconv.AppendInt(nil, int64(key), 10), Value: message}, sent)
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

func message(random *rand.Rand, key int, e newest, hits int64) []byte {
	return fmt.Appendf(nil, `{"id":%d,"seq":%d,"qty":%d,"hits":%d,"ref":%d,"score":%.3f,"amount":%d.%02d,"status":%q,`+
		`"name":"customer %d","token":"%016x","seen":"%s"}`,
		key, e.seq, e.qty, hits, random.Int64N(1e12), random.Float64()*100, random.IntN(1e5), random.IntN(100),
		statuses[random.IntN(len(statuses))], random.IntN(1e6), random.Uint64(),
		time.UnixMilli(1_767_225_600_000+e.seq).UTC().Format("2006-01-02 15:04:05.000"))
}

func spellTotals(rows [][groups]newest, hits int64) string {
	var count, qty int64
	for _, row := range rows {
		if row != [groups]newest{} {
			count++
		}
		for _, group := range row {
			qty += int64(group.qty)
		}
	}
	return fmt.Sprintf(`{"n":%d,"qty":%d,"hits":%d}`, count, qty, hits)
}
