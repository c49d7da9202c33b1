// Package demo implements merger demo. It starts a fake Kafka broker inside the process, runs the job in job.sql on
// generated events, and explains each step to the user. Two demos may run at once only in different folders.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"merger/config"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/sql"
)

//go:embed job.sql
var jobSQL string

// ErrOccupied is the error for a folder that holds a job file or a warehouse that no earlier demo has made. The demo
// would overwrite them.
var ErrOccupied = errors.New("the folder holds a job.sql or a warehouse of its own; give an empty one")

type demo struct {
	command.Runner
	warehouse, jobFile string
	// brokers is the address of the fake Kafka broker.
	brokers  string
	producer *kgo.Client
}

// Run runs the demo and prints its narration to out. It leaves job.sql and the warehouse in folder, replacing those of
// an earlier demo.
func Run(ctx context.Context, folder string, out io.Writer, log *zap.Logger) (err error) {
	d := &demo{
		Runner: command.Runner{
			Out:     out,
			Format:  output.Table,
			Options: runtime.Options{MemoryBytes: 256 << 20, UntilCaughtUp: true, Log: log},
		},
		warehouse: filepath.Join(folder, "warehouse"),
		jobFile:   filepath.Join(folder, "job.sql"),
	}
	if err := d.prepare(folder); err != nil {
		return err
	}
	d.StateFolder, err = os.MkdirTemp("", "merger-demo-state-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.StateFolder)) }()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, topics...))
	if err != nil {
		return err
	}
	defer cluster.Close()
	d.brokers = cluster.ListenAddrs()[0]
	d.producer, err = kgo.NewClient(kgo.SeedBrokers(d.brokers))
	if err != nil {
		return err
	}
	defer d.producer.Close()
	return d.runSteps(ctx)
}

// prepare writes the job file into the folder, and deletes the table of an earlier demo.
func (d *demo) prepare(folder string) error {
	existingJob, jobErr := os.ReadFile(d.jobFile)
	_, warehouseErr := os.Stat(d.warehouse)
	isOccupied := jobErr == nil || warehouseErr == nil
	if isOccupied && string(existingJob) != jobSQL {
		return fmt.Errorf("%s: %w", folder, ErrOccupied)
	}
	// An earlier demo's table cannot continue, because its stored offsets refer to the topics of a broker that is gone.
	if err := os.RemoveAll(filepath.Join(d.warehouse, "default.db", "wide")); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	return os.WriteFile(d.jobFile, []byte(jobSQL), 0o666)
}

// say prints one line of narration.
func (d *demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.Out, format+"\n", args...) }

// runSteps runs the demo's four steps: send events, show the merged rows, send late events after deleting the local
// state (merger's on-disk cache of the rows), and show that every payment was counted once.
func (d *demo) runSteps(ctx context.Context) error {
	s := newEventSet()
	d.say("1. Sending %s shuffled events about %s orders to the topics %s.",
		humanize.Comma(int64(len(s.records))), humanize.Comma(orderCount), strings.Join(topics, ", "))
	took, err := d.merge(ctx, s.records...)
	if err != nil {
		return err
	}
	d.say("\n2. %s merged them in %s. Each order is one row:", d.jobFile, took.Round(time.Millisecond))
	if err := d.execute(ctx, "SELECT * FROM wide ORDER BY id LIMIT 5"); err != nil {
		return err
	}

	late := orderEvent(1, "cancelled", 250)
	payment := record("payments", 1, `{"order_id":1,"amount":1000.00,"ts":120}`)
	rename := customerChange("u", customerOf(1), "Harbour Books")
	d.say("\n3. Three more events concern order 1, and the job starts again with its local state deleted:\n"+
		"     orders    %s\n     payments  %s\n     customers %s", late.Value, payment.Value, rename.Value)
	if err := os.RemoveAll(d.StateFolder); err != nil {
		return err
	}
	if _, err := d.merge(ctx, late, payment, rename); err != nil {
		return err
	}
	if err := d.execute(ctx, "SELECT * FROM wide WHERE id = 1"); err != nil {
		return err
	}
	d.say("   The late status lost: its ts 250 is older than order_ts. " +
		"The late payment counts, since a sum takes every event.")
	d.say("   The join has given the customer's new name to each of that customer's orders.")

	cents := s.paidCents + 100_000 // The late payment was 1000.00.
	d.say("\n4. The payments that were sent add up to %d.%02d. After the restart, the table has counted each once:",
		cents/100, cents%100)
	if err := d.execute(ctx, "SELECT COUNT(*) AS orders, SUM(paid) AS paid FROM wide"); err != nil {
		return err
	}
	d.say("\nIt is an Apache Paimon table, which Flink and Spark can read. To query it:\n"+
		"  merger sql --warehouse %s \"SELECT * FROM wide WHERE status = 'SHIPPED' LIMIT 10\"", d.warehouse)
	return nil
}

// merge sends records to Kafka, and runs the job until it has caught up. It returns how long the job ran.
func (d *demo) merge(ctx context.Context, records ...*kgo.Record) (time.Duration, error) {
	if err := d.producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return 0, err
	}
	started := time.Now()
	err := d.execute(ctx, jobSQL)
	return time.Since(started), errors.Join(err, ctx.Err())
}

// execute runs SQL statements in a new session.
func (d *demo) execute(ctx context.Context, text string) error {
	statements, err := sql.Parse(d.jobFile, text, func(name string) (string, bool) {
		return map[string]string{"WAREHOUSE": d.warehouse, "BROKERS": d.brokers}[name], true
	})
	if err != nil {
		return err
	}
	session, err := config.NewSession(d.warehouse, nil)
	if err != nil {
		return err
	}
	plan, err := session.Plan(ctx, statements)
	if err != nil {
		return err
	}
	return d.Run(ctx, plan)
}
