package partialupdate

import (
	"errors"
	"strings"
	"testing"

	"merger/internal/value"
)

// deletedRow returns a script whose key has been deleted at the sequence 5, by a record of the time 1000.
func deletedRow(t *testing.T) *script {
	var s script
	err := s.define([]string{"ts INT, a INT NOT NULL", "sequence.field = ts", "merger.tombstone-ttl = 1 s"}, true)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.fold([]string{"-D ts=5 a=1 @1000"}); err != nil {
		t.Fatal(err)
	}
	return &s
}

// Data files hold these bytes, so they must never change.
func TestTheEncodingOfHiddenState(t *testing.T) {
	const (
		version = "\x01"
		// The tag 8, the id 1<<20, the length 2, and 1000 as a varint.
		timeEntry = "\x08" + "\x80\x80\x40" + "\x02" + "\xd0\x0f"
		// The tag 3, the id of the column a, the length 1, and the flag.
		nullEntry = "\x03" + "\x02" + "\x01" + "\x01"
	)
	if got := deletedRow(t).stored.Hidden; got != version+timeEntry+nullEntry {
		t.Errorf("the hidden state is %q", got)
	}
}

func TestDamagedHiddenStateIsAnError(t *testing.T) {
	s := deletedRow(t)
	sound := s.stored.Hidden
	damaged := map[string]string{
		"a newer version": "\x02" + sound[1:],
		"cut short":       sound[:len(sound)-1],
		"an endless id":   "\x01\x08" + strings.Repeat("\x80", 3),
	}
	for name, hidden := range damaged {
		row := &value.Row{Values: s.stored.Values, Hidden: hidden}
		if err := s.merger.Begin(row, true); !errors.Is(err, errDamagedHidden) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}

func TestATombstoneIsForgettableOnceItsTimeToLiveHasPassed(t *testing.T) {
	s := deletedRow(t)
	for horizonMillis, want := range map[int64]bool{noTime: false, 2000: false, 2001: true} {
		if got := s.merger.IsForgettable(s.stored, horizonMillis); got != want {
			t.Errorf("at the horizon %d: got %t", horizonMillis, got)
		}
	}
}
