package sourcerow

import (
	"testing"

	"merger/internal/value"
)

func at(stream uint16, position, step, millis int64) Place {
	return Place{Version: value.Version{Position: position, Step: step, Millis: millis}, Stream: stream}
}

func TestPlace(t *testing.T) {
	const hour = 3_600_000
	other := at(1, 50, 45, hour)
	for _, c := range []struct {
		name   string
		change Place
		// These are the answers for a stored row at other, and for a truncate at other that is read later or earlier.
		isOvertaken, precedesIfEarlier, precedesIfLater bool
	}{
		{"a lower position", at(2, 40, 0, hour+1), true, true, true},
		{"a lower position in the same stream", at(1, 40, 0, hour), false, true, true},
		{"a higher position", at(2, 60, 0, hour-1), false, false, false},
		{"a lower step", at(2, 50, 44, hour), true, true, true},
		{"a higher step", at(1, 50, 46, hour), false, false, false},
		{"the same position in the same stream", at(1, 50, 45, 0), false, true, false},
		{"no position in the same stream", at(1, 0, 0, 2*hour), false, true, false},
		{"no position, an earlier time", at(2, 0, 0, hour-1), true, true, true},
		{"no position, the same time", at(2, 0, 0, hour), false, false, false},
		{"a new log", at(2, 1, 1, 2*hour), false, false, false},
		{"an old log", at(2, 900, 900, 1), true, true, true},
	} {
		got := [3]bool{c.change.IsOvertaken(other), c.change.Precedes(other, true), c.change.Precedes(other, false)}
		if want := [3]bool{c.isOvertaken, c.precedesIfEarlier, c.precedesIfLater}; got != want {
			t.Errorf("%s: the answers are %v, and should be %v", c.name, got, want)
		}
	}
}
