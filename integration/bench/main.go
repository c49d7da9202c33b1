//go:build linux

// Command bench runs wide4 on merger and on Flink + Paimon against one real broker, checks both tables, and compares.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

const (
	// startUpEvents is a job so small that it measures only start-up.
	startUpEvents = 4000
	speedTarget   = 5
	memoryTarget  = 0.5
)

var (
	events   = flag.Int("events", 8_000_000, "events in all")
	debezium = flag.Bool("debezium", false, "send debezium-json, mostly updates")
	profile  = flag.String("profile", "", "run only merger, and write its CPU profile to this `file`")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	ctx                          context.Context
	folder, binary, brokers, job string
}

type result struct {
	wall, cpu, startUp time.Duration
	// written counts all that went to the disk's cache, local state included, and stored what the table holds.
	peakBytes, writtenBytes, storedBytes int64
	totals, digest                       string
}

func (r result) rate() float64 { return float64(*events) / (r.wall - r.startUp).Seconds() }

func run(ctx context.Context) (err error) {
	b := &bench{ctx: ctx, job: wide4.Job}
	if b.folder, err = os.MkdirTemp("", "merger-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.folder)) }()
	if _, err := peer.Output(peer.Command(ctx, "install")); err != nil {
		return err
	}
	if b.binary, err = peer.Build(ctx, b.folder); err != nil {
		return err
	}
	broker, err := peer.Kafka(ctx, filepath.Join(b.folder, "kafka"))
	if err != nil {
		return err
	}
	defer broker.Kill()
	b.brokers = broker.Address
	log.Print("producing events")
	_, smallErr := b.produce("small", startUpEvents)
	totals, err := b.produce("wide4", *events)
	if err := errors.Join(smallErr, err); err != nil {
		return err
	}
	ours, err := b.measure("merger", "wide4")
	if err != nil {
		return err
	} else if *profile != "" {
		log.Printf("merger took %.1f s, %.0f s of CPU and %d MiB", ours.wall.Seconds(), ours.cpu.Seconds(), ours.peakBytes>>20)
		return nil
	}
	startUp, err := b.measure("flink", "small")
	if err != nil {
		return err
	}
	theirs, err := b.measure("flink", "wide4")
	if err != nil {
		return err
	}
	theirs.startUp = startUp.wall
	return report(totals, ours, theirs)
}

func (b *bench) produce(prefix string, events int) (totals string, err error) {
	if !*debezium {
		return wide4.Produce(b.ctx, b.brokers, prefix, events, events/4)
	}
	if b.job, err = wide4.DebeziumJob(b.folder); err != nil {
		return "", err
	}
	return wide4.ProduceChanges(b.ctx, b.brokers, prefix, events)
}

func (b *bench) measure(system, prefix string) (r result, err error) {
	log.Printf("running %s on the topics %s-*", system, prefix)
	warehouse := filepath.Join(b.folder, system+"-"+prefix)
	env := wide4.Env(warehouse, b.brokers, prefix)
	job := exec.CommandContext(b.ctx, b.binary, "run", b.job, "--state-dir", filepath.Join(b.folder, "state"), "--cpu-profile", *profile)
	if system == "flink" {
		job = peer.Command(b.ctx, "flink", b.job, "-D", "parallelism.default=2", "-D", "pipeline.object-reuse=true")
		job.Env = append(job.Environ(), "PEER_JVM=-Xmx4g -XX:+UseParallelGC")
	}
	job.Args = append(job.Args, "-D", "execution.checkpointing.interval=10s")
	syscall.Sync() // Neither run pays for what was written before it.
	started := time.Now()
	if _, err := peer.Output(job, env...); err != nil {
		return r, err
	}
	usage := job.ProcessState.SysUsage().(*syscall.Rusage)
	r = result{
		wall: time.Since(started), cpu: job.ProcessState.UserTime() + job.ProcessState.SystemTime(),
		peakBytes: usage.Maxrss << 10, writtenBytes: usage.Oublock * 512,
	}
	if prefix == "small" || *profile != "" {
		return r, nil
	}
	// No snapshot is old enough to expire, so the folder holds all that was ever written to the table.
	walkErr := filepath.Walk(warehouse, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			r.storedBytes += info.Size()
		}
		return err
	})
	totals, totalsErr := peer.Output(peer.Command(b.ctx, "flink", wide4.Totals), env...)
	digest, digestErr := peer.Output(peer.Command(b.ctx, "flink", wide4.Digest), env...)
	r.totals, r.digest = strings.TrimSpace(totals), strings.TrimSpace(digest)
	return r, errors.Join(walkErr, totalsErr, digestErr)
}

func report(totals string, ours, theirs result) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "\twall\tstart-up taken off\tevents/s\tCPU\tpeak memory\twritten to table\twritten in all\t")
	for i, r := range []result{ours, theirs} {
		_, _ = fmt.Fprintf(table, "%s\t%.1f s\t%.1f s\t%.0f\t%.0f s\t%d MiB\t%d MB\t%d MB\t\n", []string{"merger", "Flink + Paimon"}[i],
			r.wall.Seconds(), r.startUp.Seconds(), r.rate(), r.cpu.Seconds(), r.peakBytes>>20, r.storedBytes/1e6, r.writtenBytes/1e6)
	}
	speed, memory := ours.rate()/theirs.rate(), float64(ours.peakBytes)/float64(theirs.peakBytes)
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Printf("\nmerger has %.1f times the throughput, in %.2f of the memory.\n", speed, memory)
	// Paimon does not take an update's old value back from a sum, so only its other totals can be right.
	withoutSums := func(totals string) string { return strings.Split(totals, `"hits"`)[0] }
	switch {
	case *debezium && ours.totals == totals && withoutSums(theirs.totals) == withoutSums(totals):
		fmt.Printf("Paimon reads the right totals, %s, from merger's table, and %s from Flink's.\n", totals, theirs.totals)
	case ours.totals != totals || theirs.totals != totals:
		return fmt.Errorf("the totals should be %s; Paimon reads %s from merger's table and %s from Flink's", totals, ours.totals, theirs.totals)
	case ours.digest != theirs.digest || ours.digest == "":
		return fmt.Errorf("the tables differ: merger's has %s and Flink's %s", ours.digest, theirs.digest)
	default:
		fmt.Printf("Paimon reads %s and %s from both tables.\n", totals, ours.digest)
	}
	if speed < speedTarget || memory > memoryTarget {
		return fmt.Errorf("the target is %d times the throughput in %.1f of the memory", speedTarget, memoryTarget)
	}
	return nil
}
