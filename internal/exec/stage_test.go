package exec

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"merger/engine/lsm"
	"merger/internal/value"
	"merger/sink"
)

// The events of these tests are in one bucket, and have two columns: a key and an amount.

func addEvent(lane *lsm.SorterWriter, key, amount int64) error {
	event := &value.Event{Values: []value.Value{value.Int(key), value.Int(amount)}, Given: []int32{0, 1}}
	return lane.Add(value.BucketID{}, binary.BigEndian.AppendUint64(nil, uint64(key)), event)
}

// sumsByKey returns a pair of key and total amount for each key of a buffer, in the order of the keys.
func sumsByKey(buffer *lsm.Buffer) (sums [][2]int64, err error) {
	events := buffer.Sorted(value.BucketID{}, 2)
	for events.NextKey() != nil {
		var sum [2]int64
		for event := events.Next(); event != nil; event = events.Next() {
			sum[0] = event.Values[0].N
			sum[1] += event.Values[1].N
		}
		sums = append(sums, sum)
	}
	return sums, events.Err()
}

// regroupStage sums the amounts of each key, and gives the sum the new key key % modulus. Its output is out of order,
// and the next stage is right only if the chain has sorted that output.
type regroupStage struct{ modulus int64 }

func (s regroupStage) Run(_ context.Context, run *StageRun) error {
	sums, err := sumsByKey(run.Input)
	if err != nil {
		return err
	}
	lane := run.Output.NewWriter()
	for _, sum := range sums {
		if err := addEvent(lane, sum[0]%s.modulus, sum[1]); err != nil {
			return err
		}
	}
	return lane.Flush()
}

type failingStage struct{ err error }

func (s failingStage) Run(context.Context, *StageRun) error {
	return s.err
}

// newInput returns 6000 events, with the keys 0 to 5999 and the amount 1.
func newInput(t *testing.T) *lsm.Buffer {
	sorter := &lsm.Sorter{BytesMax: 1 << 30}
	t.Cleanup(sorter.Release)
	lane := sorter.NewWriter()
	for key := range int64(6000) {
		if err := addEvent(lane, key, 1); err != nil {
			t.Fatal(err)
		}
	}
	if err := lane.Flush(); err != nil {
		t.Fatal(err)
	}
	return &sorter.Buffer
}

func TestEachStageReadsTheSortedOutputOfTheStageBefore(t *testing.T) {
	stages := []Stage{regroupStage{600}, regroupStage{3}}
	// Both runs read the same input, as the attempts of a commit do.
	input := newInput(t)
	for name, memoryBytes := range map[string]int64{"in memory": 1 << 30, "spilled to disk": 1} {
		newSorter := func() *lsm.Sorter { return &lsm.Sorter{BytesMax: memoryBytes, Folder: t.TempDir()} }

		chain := stageChain{stages: stages, input: input, newSorter: newSorter}
		derived, err := chain.run(t.Context(), sink.Derivation{})
		if err != nil {
			t.Fatal(err)
		}
		output := derived.Events

		got, err := sumsByKey(output)
		if want := [][2]int64{{0, 2000}, {1, 2000}, {2, 2000}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s, the sums are %v with the error %v", name, got, err)
		}
		if output.Len() != 600 {
			t.Errorf("%s, the last stage has given %d events for its 600 keys", name, output.Len())
		}
		output.Release()
	}
}

func TestAFailedChainReleasesItsBuffersButNotItsInput(t *testing.T) {
	failure := errors.New("the stage has failed")
	input := newInput(t)
	var sorters []*lsm.Sorter
	newSorter := func() *lsm.Sorter {
		sorter := &lsm.Sorter{BytesMax: 1 << 30}
		sorters = append(sorters, sorter)
		return sorter
	}

	chain := stageChain{stages: []Stage{regroupStage{600}, failingStage{failure}}, input: input, newSorter: newSorter}
	_, err := chain.run(t.Context(), sink.Derivation{})
	chain.release()

	if !errors.Is(err, failure) {
		t.Errorf("the error is %v", err)
	}
	if sorters[0].Len() != 0 || input.Len() != 6000 {
		t.Errorf("the first stage's output has %d events, and the input has %d", sorters[0].Len(), input.Len())
	}
}

// addingStage passes its input on, and adds 5 to the key 0.
type addingStage struct{}

func (addingStage) Run(_ context.Context, run *StageRun) error {
	run.Output.ComeAfter(run.Input)
	lane := run.Output.NewWriter()
	return errors.Join(addEvent(lane, 0, 5), lane.Flush())
}

func TestAnOutputThatComesAfterItsInputKeepsThatInputAlive(t *testing.T) {
	chain := stageChain{
		stages:    []Stage{regroupStage{2}, addingStage{}, addingStage{}},
		input:     newInput(t),
		newSorter: func() *lsm.Sorter { return &lsm.Sorter{BytesMax: 1, Folder: t.TempDir()} },
	}
	defer chain.release()

	derived, err := chain.run(t.Context(), sink.Derivation{})
	if err != nil {
		t.Fatal(err)
	}
	defer derived.Events.Release()

	got, err := sumsByKey(derived.Events)
	if want := [][2]int64{{0, 3010}, {1, 3000}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("the sums are %v with the error %v", got, err)
	}
}
