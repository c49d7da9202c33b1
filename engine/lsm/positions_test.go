package lsm

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"
)

// setPositions stores the index of a file, given its rows' sequence numbers. All but the shortest files are spilled.
func setPositions(state *State, file string, sequences ...int64) (err error) {
	builder := state.NewPositionsBuilder(max(64<<10, int64(len(sequences))*10))
	for position, sequence := range sequences {
		err = errors.Join(err, builder.Add(sequence, uint32(position)))
	}
	return errors.Join(err, builder.Store(file))
}

func TestPositionsFindsTheWantedRowsOfAFile(t *testing.T) {
	state := newMachine(t).open("table")
	// The file has the even sequence numbers below 6000, in descending order. They fill three blocks.
	var sequences []int64
	for position := range int64(3000) {
		sequences = append(sequences, 5998-2*position)
	}
	must(t, setPositions(state, "file", sequences...))
	must(t, setPositions(state, "file-2", 1))

	got := map[int64]uint32{}
	record := func(sequence int64, position uint32) { got[sequence] = position }
	must(t, state.Positions("file", []int64{0, 1, 2047, 2048, 5998, 6000}, record))
	if want := map[int64]uint32{0: 2999, 2048: 1975, 5998: 0}; !maps.Equal(got, want) {
		t.Errorf("got the positions %v, want %v", got, want)
	}

	must(t, state.DropPositions("file"))
	if err := state.Positions("file", nil, record); !errors.Is(err, ErrNoIndex) {
		t.Errorf("a dropped index gives the error %v", err)
	}
	if files, err := state.IndexedFiles(); !slices.Equal(files, []string{"file-2"}) {
		t.Errorf("the indexed files are %v, %v", files, err)
	}
}

func TestADroppedPositionIndexFreesItsSpace(t *testing.T) {
	m := newMachine(t)
	state := m.open("table")
	sequences := make([]int64, 200_000)
	for i := range sequences {
		sequences[i] = int64(i)
	}
	must(t, setPositions(state, "file", sequences...))
	must(t, state.DropPositions("file"))
	deadline := time.Now().Add(time.Minute)
	for m.db.pebble.Metrics().Total().TablesSize > 1<<20 {
		if time.Now().After(deadline) {
			t.Fatal("the index is still on disk")
		}
		time.Sleep(20 * time.Millisecond)
	}
}
