package status

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// report returns the board's JSON, decoded again.
func report(t *testing.T, b *Board) (s Status) {
	t.Helper()
	data, err := json.Marshal(b)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestANewBoardIsStartingAndHasEmptyLists(t *testing.T) {
	data, err := json.Marshal(NewBoard("1.2", "", 100))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"version":"1.2"`, `"state":"starting"`, `"memory_budget_bytes":100`, `"sources":[]`, `"tables":[]`,
		`"history":[]`,
	} {
		if !strings.Contains(string(data), want) {
			t.Errorf("%s lacks %s", data, want)
		}
	}
}

func TestAllEventsAreCountedButOnlyTheLatestCheckpointsAreKept(t *testing.T) {
	b := NewBoard("", "", 0)
	for snapshot := int64(1); snapshot <= 25; snapshot++ {
		b.Committed("orders", Checkpoint{Snapshot: snapshot, Events: 10})
	}
	orders := report(t, b).Tables[0]
	if orders.Events != 250 {
		t.Errorf("%d events were counted, want 250", orders.Events)
	}
	if kept := orders.Checkpoints; len(kept) != 20 || kept[0].Snapshot != 25 || kept[19].Snapshot != 6 {
		t.Errorf("the checkpoints are %v, want those of the snapshots 25 down to 6", kept)
	}
}

func TestCountersSurviveARestartOfTheJobButASpareHasNoTables(t *testing.T) {
	b := NewBoard("", "", 0)
	b.Committed("orders", Checkpoint{Events: 3})
	b.SetState(Starting)
	b.Committed("orders", Checkpoint{Events: 4})
	if tables := report(t, b).Tables; len(tables) != 1 || tables[0].Events != 7 {
		t.Errorf("after a restart, the tables are %+v", tables)
	}
	b.SetState(Spare)
	if tables := report(t, b).Tables; len(tables) != 0 {
		t.Errorf("a spare reports the tables %+v", tables)
	}
}

func TestRowsCanBeLookedUpOnlyWhileTheJobRuns(t *testing.T) {
	b := NewBoard("", "", 0)
	expect := func(when, wantRow string, wantErr error) {
		t.Helper()
		row, err := b.Find(t.Context(), "orders", []string{"7"})
		if string(row) != wantRow || !errors.Is(err, wantErr) {
			t.Errorf("%s: got %q, %v; want %q, %v", when, row, err, wantRow, wantErr)
		}
	}
	expect("before the start", "", ErrNotRunning)
	b.Attach(func(_ context.Context, table string, key []string) ([]byte, error) {
		return []byte(table + "/" + key[0]), nil
	})
	expect("while running", "orders/7", nil)
	b.SetState(Starting)
	expect("during a restart", "", ErrNotRunning)
}

func TestANilBoardIgnoresUpdates(t *testing.T) {
	var b *Board
	b.Committed("orders", Checkpoint{Events: 1})
	b.Update(func(*Status) { t.Error("the update was applied") })
}
