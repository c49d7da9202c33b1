//go:build linux

// Command bench measures merger on one real Kafka broker, and compares it with Flink + Paimon, Spark, pypaimon and
// Lance. Each measure checks the tables that it has written. A wrong table or a missed target fails the run, after all
// the measures have had their turn.
//
//	bench [flags] MEASURE...
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

var (
	events  = flag.Int("events", 8_000_000, "the size of wide4, to which the other jobs are in proportion")
	keep    = flag.String("keep", "", "work in this `folder`, and leave the topics there for the next run")
	alone   = flag.Bool("alone", false, "run only merger")
	against = flag.String("against", "", "the `binary` of another build of merger, for the measures before…")
	profile = flag.String("profile", "", "write a CPU profile of merger's last run to this `file`")
)

// debeziumFraction is the number of events in the change stream, as a fraction of the number in wide4.
const debeziumFraction = 0.375

type measure struct {
	name string
	run  func(*bench) error
}

var measures = []measure{
	{"wide4", (*bench).headline},
	{"before", (*bench).before},
	{"before-live", (*bench).beforeLive},
	{"recovery", (*bench).recovery},
	{"rate", (*bench).rate},
	{"idle", (*bench).idle},
	{"fastest", (*bench).fastest},
	{"small", (*bench).smallMemory},
	{"iceberg", (*bench).iceberg},
	{"changelog", (*bench).changelog},
	{"cores", (*bench).cores},
	{"group", (*bench).twoInstances},
	{"instances", (*bench).instances},
	{"contention", (*bench).contention},
	{"jobs", (*bench).twoJobs},
	{"tables", (*bench).tables},
	{"skewed", variant("skewed", wide4.Shape{Skewed: true}, 1, 8)},
	{"text", variant("text", wide4.Shape{TextKeys: true}, 1, 8)},
	{"wide", variant("wide", wide4.Shape{Wide: true}, 0.25, 8)},
	{"daily", variant("daily", wide4.Shape{Daily: true}, 1, 8)},
	{"debezium", variant("debezium", wide4.Shape{Debezium: true}, debeziumFraction, 5)},
	{"mirror", (*bench).mirror},
	{"copy", (*bench).copy},
	{"copy-scale", (*bench).copyScale},
	{"star", (*bench).star},
	{"star-heap", (*bench).starOnHeap},
	{"star-live", (*bench).starLive},
	{"star-small", (*bench).starInSmallMemory},
	{"star-scale", (*bench).starScale},
	{"star-fan-out", (*bench).starFanOut},
	{"star-unused", (*bench).starUnusedColumn},
	{"nexmark", (*bench).nexmark},
	{"evolution", (*bench).evolution},
	{"documents", (*bench).documents},
	{"lookup", (*bench).lookup},
	{"scale", (*bench).scale},
	{"steady", (*bench).steady},
}

// bench holds what all measures use.
type bench struct {
	ctx context.Context
	// scratch is the folder for all tables. It is removed at the end.
	scratch string
	// binary is the path of this build of merger.
	binary string
	broker *peer.Server
	// results holds the finished runs, so that two measures can use the same run.
	results map[string]*result
	// flinkOnStar is the stopped Flink job that has loaded star on RocksDB, or nil.
	flinkOnStar *liveStar
	// missed names the missed targets and the failed measures.
	missed []string
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func choose(names []string) (chosen []measure, err error) {
	known := []string{"all"}
	for _, m := range measures {
		known = append(known, m.name)
		if slices.Contains(names, m.name) || slices.Contains(names, "all") {
			chosen = append(chosen, m)
		}
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) }) {
		return nil, fmt.Errorf("name some of these measures: %s", strings.Join(known, ", "))
	}
	return chosen, nil
}

func run(ctx context.Context, names []string) (err error) {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	b := &bench{ctx: ctx, results: map[string]*result{}}
	b.scratch, err = os.MkdirTemp(*keep, "merger-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if _, err := peer.Output(peer.Command(ctx, "install")); err != nil {
		return err
	}
	b.binary, err = peer.Build(ctx, b.scratch)
	if err != nil {
		return err
	}
	b.broker, err = peer.Kafka(ctx, filepath.Join(cmp.Or(*keep, b.scratch), "kafka"), "PEER_JVM=-Xmx1g")
	if err != nil {
		return err
	}
	defer b.broker.Kill()
	for _, m := range chosen {
		fmt.Printf("\n== %s\n", m.name)
		err := m.run(b)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			fmt.Println("FAILED:", err)
			b.missed = append(b.missed, m.name+" has failed")
		}
	}
	if len(b.missed) > 0 {
		return fmt.Errorf("missed: %s", strings.Join(b.missed, "; "))
	}
	return nil
}

func (b *bench) atLeast(what string, figure, target float64) {
	b.judge(what, figure, "at least", target, figure >= target)
}

func (b *bench) atMost(what string, figure, target float64) {
	b.judge(what, figure, "at most", target, figure <= target)
}

func (b *bench) judge(what string, figure float64, relation string, target float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.missed = append(b.missed, what)
	}
	fmt.Printf("%s: %.2f (%s %g: %s)\n", what, figure, relation, target, verdict)
}
