package lsm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/internal/value"
)

// fill gives a state one of everything, with contents that depend on a number.
func (m *machine) fill(state *State, number int64) {
	m.commit(state, number, map[string]string{"key": fmt.Sprint(longText, number)})
	positions := state.NewPositionsBuilder(1 << 20)
	must(m, positions.Add(7, uint32(number)))
	must(m, positions.Store("file"))
	must(m, state.SetRowIDs(number, func(set SetRowID) error { return set(value.BucketID{}, []byte("key"), number) }))
}

// expectFilled checks that a state holds what fill gave it.
func (m *machine) expectFilled(state *State, number int64) {
	m.Helper()
	m.expectVersion(state, number, "key", fmt.Sprint(longText, number))
	var positions []uint32
	must(m, state.Positions("file", nil, func(_ int64, position uint32) { positions = append(positions, position) }))
	if !slices.Equal(positions, []uint32{uint32(number)}) {
		m.Errorf("%s has the positions %v, want %d", state.id, positions, number)
	}
	mark, err := state.RowIDMark()
	must(m, err)
	rowIDs, err := state.NewRowIDs()
	must(m, err)
	defer rowIDs.Close()
	rowID, err := rowIDs.Find(value.BucketID{}, []byte("key"))
	must(m, err)
	if mark != number || rowID != number {
		m.Errorf("%s has the row id %d and the mark %d, want %d", state.id, rowID, mark, number)
	}
}

// With 300 states, the prefixes have one byte or two.
func TestStatesKeepEqualKeysApartAndSurviveARestart(t *testing.T) {
	m := newMachine(t)
	for number := range int64(300) {
		m.fill(m.open(fmt.Sprint("table", number)), number)
	}
	m.restart()
	m.fill(m.open("a new table"), 1000)
	for number := range int64(300) {
		m.expectFilled(m.open(fmt.Sprint("table", number)), number)
	}
}

func TestEmptyingAStateLeavesItsNeighboursAlone(t *testing.T) {
	ways := map[string]func(db *DB, state *State) error{
		"reset":      func(_ *DB, state *State) error { return state.Reset() },
		"invalidate": func(_ *DB, state *State) error { return state.Invalidate() },
		"drop": func(db *DB, state *State) error {
			must(t, state.Close())
			return db.DropState("middle")
		},
	}
	for name, empty := range ways {
		for size, rows := range map[string]map[string]string{"small": nil, "large": manyRows(longText)} {
			t.Run(name+" "+size, func(t *testing.T) {
				m := newMachine(t)
				m.fill(m.open("first"), 1)
				middle := m.open("middle")
				m.commit(middle, 1, rows)
				m.fill(middle, 2)
				m.fill(m.open("last"), 3)

				must(t, empty(m.db, middle))
				m.restart()

				m.expectFilled(m.open("first"), 1)
				m.expectFilled(m.open("last"), 3)
				middle = m.open("middle")
				m.expectEmpty(middle, "key")
				m.expectEmpty(middle, "00000")
				if files, err := middle.IndexedFiles(); len(files) > 0 || err != nil {
					t.Errorf("the indexes of %v are left, %v", files, err)
				}
				if files := m.countRowFiles(); files != 2 {
					t.Errorf("there are %d row files, want one for each neighbour", files)
				}
			})
		}
	}
}

func TestSmallCommitsStayInTheMemtable(t *testing.T) {
	m := newMachine(t)
	for number := range int64(200) {
		state := m.open(fmt.Sprint("table", number))
		m.fill(state, number)
		rows := state.NewRows(value.BucketID{}, 0, nil)
		rows.Rewrite()
		must(t, rows.Delete([]byte("key"))) // This empties the row file.
		must(t, rows.Seal(number+1))
		must(t, rows.Apply())
		must(t, state.DropPositions("file"))
		must(t, state.DropBucket(value.BucketID{}))
		must(t, state.Reset())
		must(t, state.Close())
	}
	// A full memtable is replaced by a larger one, and flushed only when several have piled up.
	metrics := m.db.pebble.Metrics()
	if metrics.Flush.Count > 0 || metrics.Ingest.Count > 0 {
		t.Errorf("there were %d flushes and %d ingestions", metrics.Flush.Count, metrics.Ingest.Count)
	}
}

func TestAKillTakesBackLabelAndRowsTogether(t *testing.T) {
	m := newMachine(t)
	m.commit(m.open("table"), 1, map[string]string{"key": "first"})
	m.restart()
	m.commit(m.open("table"), 2, map[string]string{"key": "second"})
	m.kill()
	m.expectVersion(m.open("table"), 1, "key", "first")
}

func TestIngestedRowsNeverGetAheadOfTheLabel(t *testing.T) {
	m := newMachine(t)
	state := m.open("table")
	m.commit(state, 1, manyRows("first"))
	m.commit(state, 2, manyRows("second"))
	m.kill()
	m.expectVersion(m.open("table"), 2, "00000", "second")
}

func TestAKillBringsBackDeletedRowsWithTheirFile(t *testing.T) {
	ways := map[string]func(state *State) error{
		"reset":           func(state *State) error { return state.Reset() },
		"drop the bucket": func(state *State) error { return state.DropBucket(value.BucketID{}) },
		"delete the row": func(state *State) error {
			rows := state.NewRows(value.BucketID{}, 0, nil)
			must(t, rows.Delete([]byte("key")))
			must(t, rows.Seal(2))
			return rows.Apply()
		},
	}
	for name, remove := range ways {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.commit(m.open("table"), 1, map[string]string{"key": longText})
			m.restart()

			must(t, remove(m.open("table")))
			m.kill()
			state := m.open("table")
			m.expectVersion(state, 1, "key", longText)

			must(t, remove(state))
			must(t, m.db.flush())
			if files := m.countRowFiles(); files != 0 {
				t.Errorf("%d row files are left after a flush", files)
			}
		})
	}
}

func TestAnInvalidatedStateIsEmptyAfterAKill(t *testing.T) {
	m := newMachine(t)
	state := m.open("table")
	m.commit(state, 1, manyRows("wrong"))
	must(t, state.Invalidate())
	m.kill()
	m.expectEmpty(m.open("table"), "00000")
}

func TestASecondUserOfAStateGetsATemporaryState(t *testing.T) {
	m := newMachine(t)
	first := m.open("table")
	m.fill(first, 1)
	second := m.open("table")
	m.expectEmpty(second, "key")
	m.commit(second, 2, manyRows("second"))
	must(t, m.db.DropState("table")) // The state is open, so this does nothing.
	m.expectFilled(first, 1)

	m.kill()
	if ids := m.db.StateIDs(); !slices.Equal(ids, []string{"table"}) {
		t.Errorf("the states are %q", ids)
	}
}

func TestStatesAreUsedConcurrently(t *testing.T) {
	m := newMachine(t)
	var users errgroup.Group
	for user := range 4 {
		state := m.open(fmt.Sprint("table", user))
		users.Go(func() error {
			for version := range int64(12) {
				text := fmt.Sprint(longText, user, version)
				texts := map[string]string{"00000": text}
				if version == int64(2*user) {
					texts = manyRows(text)
				}
				if err := writeVersion(state, version, texts); err != nil {
					return err
				}
				if got, err := find(state, "00000"); got != text {
					return fmt.Errorf("got %q and the error %w, want %q", got, err, text)
				}
				if version%5 == 4 {
					if err := state.Reset(); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	must(t, users.Wait())
}

// rowFileDamage lists the ways to damage the row file with the id 1.
var rowFileDamage = map[string]func(m *machine){
	"missing":   func(m *machine) { must(m, os.Remove(m.db.rowFilePath(1))) },
	"cut short": func(m *machine) { must(m, os.Truncate(m.db.rowFilePath(1), 10)) },
	"zeroed by a power cut": func(m *machine) {
		must(m, os.WriteFile(m.db.rowFilePath(1), make([]byte, 1000), 0o600))
		m.forgetBoot()
	},
}

func TestAStartEmptiesOnlyTheStateWithADamagedRowFile(t *testing.T) {
	for name, damage := range rowFileDamage {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.fill(m.open("damaged"), 1)
			m.fill(m.open("sound"), 2)
			m.stop()
			damage(m)
			m.start()
			m.kill() // The damaged state must not come back.
			m.expectEmpty(m.open("damaged"), "key")
			m.expectFilled(m.open("sound"), 2)
		})
	}
}

func TestAReadThatMeetsDamageFailsAndDiscardsTheDB(t *testing.T) {
	for name, damage := range rowFileDamage {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			state := m.open("table")
			m.fill(state, 1)
			damage(m)
			if _, err := find(state, "key"); !errors.Is(err, errDamaged) {
				t.Errorf("Find returns %v", err)
			}
			m.restart()
			m.expectEmpty(m.open("table"), "key")
		})
	}
}

func TestALockedFolderIsNeitherOpenedNorRemoved(t *testing.T) {
	m := newMachine(t)
	m.fill(m.open("table"), 1)
	if _, err := OpenDB(m.folder, Options{Log: zap.NewNop()}); !errors.Is(err, ErrLocked) {
		t.Errorf("OpenDB returns %v", err)
	}
	if err := Remove(m.folder); !errors.Is(err, ErrLocked) {
		t.Errorf("Remove returns %v", err)
	}
	m.restart()
	m.expectFilled(m.open("table"), 1)
}
