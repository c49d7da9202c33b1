package runtime

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"merger/engine/lsm"
)

// stateFolderTest is a state folder beside a warehouse, in which a table is an empty folder.
type stateFolderTest struct {
	*testing.T
	folder    string
	warehouse string
}

func newStateFolderTest(t *testing.T, tables ...string) stateFolderTest {
	s := stateFolderTest{T: t, folder: t.TempDir(), warehouse: t.TempDir()}
	for _, location := range s.locations(tables...) {
		s.must(os.Mkdir(location, 0o700))
	}
	return s
}

func (s stateFolderTest) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s stateFolderTest) locations(tables ...string) (locations []string) {
	for _, table := range tables {
		locations = append(locations, filepath.Join(s.warehouse, table))
	}
	return locations
}

// start acts as a job that starts and commits to its tables. It checks which slot the job gets.
func (s stateFolderTest) start(wantSlot string, tables ...string) *lsm.DB {
	s.Helper()
	db, err := openPebble(s.folder, s.locations(tables...), lsm.Options{MemoryBytes: 1 << 20, Log: zap.NewNop()})
	s.must(err)
	if got := filepath.Base(db.Folder()); got != wantSlot {
		s.Errorf("the job of %v has %s, want %s", tables, got, wantSlot)
	}
	for _, location := range s.locations(tables...) {
		state, err := db.OpenState(location)
		s.must(err)
		s.must(state.SetLabel("a snapshot"))
		s.must(state.Close())
	}
	return db
}

func (s stateFolderTest) run(wantSlot string, tables ...string) {
	s.Helper()
	s.must(s.start(wantSlot, tables...).Close())
}

func (s stateFolderTest) expectFolders(want ...string) {
	s.Helper()
	entries, err := os.ReadDir(s.folder)
	s.must(err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		s.Errorf("the state folder holds %v, want %v", got, want)
	}
}

func TestAJobGetsTheSlotThatHoldsMostOfItsTables(t *testing.T) {
	s := newStateFolderTest(t, "a", "b", "c", "d")
	s.run("slot-0", "a")
	s.run("slot-1", "b", "c")
	s.run("slot-0", "a")
	s.run("slot-1", "a", "b", "c", "d")
	s.run("slot-1", "d")
}

func TestAJobTakesAnotherSlotWhileItsOwnIsLocked(t *testing.T) {
	s := newStateFolderTest(t, "a")
	older := s.start("slot-0", "a")
	defer older.Close()
	s.run("slot-1", "a")
	s.run("slot-1", "a")
}

func TestTheStateOfADroppedTableIsRemoved(t *testing.T) {
	s := newStateFolderTest(t, "a", "b", "c", "d", "e", "f")
	s.run("slot-0", "a")
	s.run("slot-1", "b", "c")
	s.run("slot-2", "d", "e")
	running := s.start("slot-3", "f")
	defer running.Close()
	for _, location := range s.locations("a", "b", "d", "f") {
		s.must(os.Remove(location))
	}

	db := s.start("slot-2", "e")
	defer db.Close()
	if got := db.StateIDs(); !slices.Equal(got, s.locations("e")) {
		t.Errorf("the job's own slot holds %v", got)
	}
	s.expectFolders("slot-1", "slot-2", "slot-3")
	other, err := lsm.OpenDB(filepath.Join(s.folder, "slot-1"), lsm.Options{Log: zap.NewNop()})
	s.must(err)
	defer other.Close()
	if got := other.StateIDs(); !slices.Equal(got, s.locations("c")) {
		t.Errorf("the other job's slot holds %v", got)
	}
}

func TestTheStateOfAnEarlierReleaseIsRemovedUnlessItIsLocked(t *testing.T) {
	s := newStateFolderTest(t, "a")
	const stopped, running, usersOwn = "00000000000000aa-0", "00000000000000bb-1", "00000000000000cc-0"
	for _, name := range []string{stopped, running, usersOwn} {
		s.must(os.MkdirAll(filepath.Join(s.folder, name, "rows"), 0o700))
	}
	s.must(os.WriteFile(filepath.Join(s.folder, stopped, "LOCK"), nil, 0o600))
	lock, err := lsm.Lock(filepath.Join(s.folder, running))
	s.must(err)

	s.run("slot-0", "a")
	s.expectFolders(running, usersOwn, "slot-0")
	s.must(lock.Close())
	s.run("slot-0", "a")
	s.expectFolders(usersOwn, "slot-0")
}
