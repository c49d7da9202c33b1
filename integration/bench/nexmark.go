//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"merger/integration/internal/nexmark"
)

var nexmarkEvents = flag.Int("nexmark-events", 4_000_000, "the size of nexmark")

// nexmark compares merger with Flink on the heap, which is Flink's faster state backend. There are no targets.
func (b *bench) nexmark() (err error) {
	they := flinkForJoins("Flink on the heap")
	tiny := &result{}
	if !*alone {
		tiny, err = b.workNexmark(they, nexmark.Queries[0], startUpEvents)
		if err != nil {
			return err
		}
	}
	for _, query := range nexmark.Queries {
		ours, err := b.workNexmark(merger, query, *nexmarkEvents)
		if err != nil {
			return err
		}
		ours.print()
		if *alone {
			continue
		}
		theirs, err := b.workNexmark(they, query, *nexmarkEvents)
		if err != nil {
			return err
		}
		theirs.startUp = tiny.wall
		theirs.print()
		if err := compareCells(ours, theirs); err != nil {
			return err
		}
		fmt.Printf("%s, times Flink's throughput: %.2f\n", query.Name, ours.rate()/theirs.rate())
	}
	return nil
}

func (b *bench) workNexmark(s setup, query nexmark.Query, events int) (*result, error) {
	prefix := fmt.Sprint("nexmark_", events)
	produce := func() (string, error) { return "", nexmark.Produce(b.ctx, b.broker.Address, prefix, events) }
	if _, err := b.fillWith(prefix, produce); err != nil {
		return nil, err
	}
	s.name = query.Name + ", " + s.name
	r, err := b.runToEnd(job{setup: s, script: query.Script(), prefix: prefix, interval: starInterval}, events)
	if err != nil || events == startUpEvents {
		return r, err
	}
	rows, hash, err := b.sums(r.job)
	r.hash = rows + " " + hash
	if rows == `{"n":0}` {
		err = fmt.Errorf("the table of %s is empty", s.name)
	}
	return r, errors.Join(err, os.RemoveAll(r.folder))
}
