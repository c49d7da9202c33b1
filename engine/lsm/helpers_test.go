package lsm

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/internal/value"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is a folder with an open DB, which a test can restart or kill.
type machine struct {
	testing.TB
	folder string
	db     *DB
}

func newMachine(t testing.TB) *machine {
	m := &machine{TB: t, folder: t.TempDir()}
	m.start()
	t.Cleanup(m.stop)
	return m
}

func (m *machine) start() {
	m.Helper()
	db, err := OpenDB(m.folder, Options{MemoryBytes: 40 << 20, Log: zap.NewNop()})
	must(m, err)
	m.db = db
}

func (m *machine) stop() {
	m.Helper()
	must(m, m.db.Close())
}

func (m *machine) restart() {
	m.Helper()
	m.stop()
	m.start()
}

// kill loses the memtable, and opens the DB again.
func (m *machine) kill() {
	m.Helper()
	must(m, m.db.pebble.Close())
	must(m, m.db.lock.Close())
	m.start()
}

// forgetBoot makes the next start believe that the machine has rebooted.
func (m *machine) forgetBoot() { must(m, os.Remove(m.db.path(bootFileName))) }

func (m *machine) open(id string) *State {
	m.Helper()
	state, err := m.db.OpenState(id)
	must(m, err)
	return state
}

// commit labels a state with a version's number, and writes rows of one string column to its bucket 0.
func (m *machine) commit(state *State, version int64, texts map[string]string) {
	m.Helper()
	must(m, writeVersion(state, version, texts))
}

func writeVersion(state *State, version int64, texts map[string]string) error {
	if err := state.SetLabel(fmt.Sprint(version)); err != nil {
		return err
	}
	rows := state.NewRows(value.BucketID{}, 0, nil)
	defer rows.Discard()
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		if _, err := rows.Set([]byte(key), rowOf(texts[key])); err != nil {
			return err
		}
	}
	if err := rows.Seal(version); err != nil {
		return err
	}
	return rows.Apply()
}

func rowOf(text string) *value.Row { return &value.Row{Values: []value.Value{value.Text(text)}} }

// find returns the text of a key in bucket 0, or "".
func find(state *State, key string) (string, error) {
	rows := state.NewRows(value.BucketID{}, 0, nil)
	defer rows.Discard()
	row := rowOf("")
	_, err := rows.Find([]byte(key), row)
	return strings.Clone(row.Values[0].S), err
}

// expectVersion checks that a state's label and its bucket 0 are both at a version, and that a key has a text.
func (m *machine) expectVersion(state *State, version int64, key, text string) {
	m.Helper()
	m.expect(state, fmt.Sprint(version), version, key, text)
}

// expectEmpty checks that a state has no label, no bucket 0, and no row for a key.
func (m *machine) expectEmpty(state *State, key string) {
	m.Helper()
	m.expect(state, "", -1, key, "")
}

func (m *machine) expect(state *State, label string, sequence int64, key, text string) {
	m.Helper()
	gotSequence, err := state.AppliedSequence(value.BucketID{})
	must(m, err)
	gotText, err := find(state, key)
	must(m, err)
	if state.Label() != label || gotSequence != sequence || gotText != text {
		m.Errorf("%s has the label %q, the sequence number %d and the text %q; want %q, %d and %q",
			state.id, state.Label(), gotSequence, gotText, label, sequence, text)
	}
}

func (m *machine) countRowFiles() int {
	m.Helper()
	entries, err := os.ReadDir(m.db.path(rowFilesFolder))
	must(m, err)
	return len(entries)
}

// longText is too long for Pebble to hold, and so goes to a row file.
var longText = strings.Repeat("x", 2*inlineBytesMax)

// manyRows returns enough rows for their update to be ingested. The first key is "00000".
func manyRows(text string) map[string]string {
	texts := map[string]string{}
	for i := range batchBytesMax / 16 {
		texts[fmt.Sprintf("%05d", i)] = text
	}
	return texts
}
