//go:build linux

package main

import (
	"fmt"
	"os"

	"merger/integration/internal/wide4"
	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/sink"
)

// These measures read Debezium's change streams with a declared key. A table with sums then keeps a copy of each
// source's current rows, as durable state. A table without sums is a plain mirror, and keeps none.

func changesBacklog(shape wide4.Shape) backlog {
	shape.Debezium = true
	return backlog{"debezium", shape, int(debeziumFraction * float64(*events))}
}

func (b *bench) mirror() error {
	we := setup{name: "merger as a mirror"}
	they := flink
	they.name = "Flink as a mirror"
	ours, _, err := b.race("mirror", we, they, changesBacklog(wide4.Shape{Keyed: true, NoSums: true}), 5)
	if err != nil {
		return err
	}
	stateBytes, err := b.stateBytes(ours.job)
	b.atMost("mirror, bytes of durable state", float64(stateBytes), 0)
	return err
}

func (b *bench) copy() error {
	// A first run lets the broker's JVM compile its code, so that both systems meet the same broker.
	changes := changesBacklog(wide4.Shape{Keyed: true})
	if _, err := b.work(setup{name: "merger, to warm the broker"}, changes); err != nil {
		return err
	}
	we := setup{name: "merger with a copy", capBytes: 1 << 30}
	they := flink
	they.name = "Flink with keys"
	ours, _, err := b.race("copy", we, they, changes, 6)
	if err != nil {
		return err
	}
	stateBytes, err := b.stateBytes(ours.job)
	b.atLeast("copy, MB of durable state", float64(stateBytes)/1e6, 1)
	return err
}

// copyScale compares a job whose copies are about as large as its memory with one whose copies are ten times as large.
// Each row has few changes, so that most changes must find their row in the stored copy.
//
// The small job usually takes one commit, and so writes each row once and retracts nothing. The large job takes
// several. That is part of what a large state costs, and is counted.
func (b *bench) copyScale() error {
	const factor, memoryBytes = 10, 128 << 20
	shape := wide4.Shape{Debezium: true, Keyed: true, ChangesPerRow: 2}
	small := setup{name: "merger in 128 MiB", args: []string{"--memory", "128MiB"}}
	base, err := b.work(small, backlog{"rows", shape, *events * 5 / 16})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(base.folder); err != nil {
		return err
	}
	large, err := b.work(small, backlog{"rows", shape, factor * base.events})
	if err != nil {
		return err
	}
	stateBytes, err := b.stateBytes(large.job)
	if err != nil {
		return err
	}
	b.atLeast("the large copy, times --memory", float64(stateBytes)/memoryBytes, factor)
	b.atMost("the large copy, times the small one's CPU per event", large.cpuPerEvent()/base.cpuPerEvent(), 1.5)
	fmt.Printf("the large copy, peak memory as a share of --memory: %.2f\n", float64(large.peakBytes)/memoryBytes)
	return os.RemoveAll(large.folder)
}

// stateBytes returns the size of the durable state that the newest snapshot of a job's table names.
func (b *bench) stateBytes(j job) (total int64, err error) {
	store, err := storage.Open(j.path("warehouse"), nil)
	if err != nil {
		return 0, err
	}
	table, err := paimon.Open(b.ctx, store, "default.db/wide")
	if err != nil {
		return 0, err
	}
	latest, err := table.LoadLatest(b.ctx)
	if err != nil {
		return 0, err
	}
	states, err := sink.ReadStates(b.ctx, table, latest.Snapshot)
	if err != nil {
		return 0, err
	}
	for _, name := range states.Names() {
		total += states.Size(name)
	}
	return total, nil
}
