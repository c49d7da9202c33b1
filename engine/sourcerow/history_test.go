package sourcerow

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var histories = flag.Int("histories", 1000, "the number of random histories of each kind")

// history is the changes of one key, in the form that key.apply takes, and the row that they leave.
type history struct {
	*rand.Rand
	// isDeferrable allows up to four rows within a transaction. Otherwise some old rows are missing or made up.
	isDeferrable bool
	hasPositions bool
	changes      []string
	rows         []string
}

func (h *history) log(operation string, transaction int, old, row string) {
	position := 0
	if h.hasPositions {
		position = 1000*transaction + len(h.changes)
	}
	if !h.isDeferrable && old != "-" {
		old = []string{old, "x", map[string]string{"u": "-", "d": "0"}[operation]}[h.IntN(3)]
	}
	h.changes = append(h.changes, fmt.Sprint(operation, " ", transaction, " ", position, " ", old, " ", row))
}

func (h *history) runTransaction(transaction int) {
	rowsMax := 1
	if h.isDeferrable {
		rowsMax = 4
	}
	for left := 1 + h.IntN(5); left > 0 || len(h.rows) > 1; left-- {
		row := fmt.Sprint("r", len(h.changes))
		if len(h.rows) == 0 || (left > 0 && len(h.rows) < rowsMax && h.IntN(2) == 0) {
			h.rows = append(h.rows, row)
			h.log("c", transaction, "-", row)
			continue
		}
		at := h.IntN(len(h.rows))
		if left > 0 && h.IntN(2) == 0 {
			h.log("u", transaction, h.rows[at], row)
			h.rows[at] = row
			continue
		}
		h.log("d", transaction, h.rows[at], "-")
		h.rows = slices.Delete(h.rows, at, at+1)
	}
}

// sent returns the changes with the repeats that follow each crash of the capture tool.
func (h *history) sent() (sent []string) {
	for next := 0; next < len(h.changes); next++ {
		sent = append(sent, h.changes[next])
		if h.IntN(10) == 0 {
			next -= h.IntN(min(8, next+2))
		}
	}
	return sent
}

// read sends the first changes to one stream and the others to a second, and reads the two in a random order.
func (h *history) read(sent []string) (read []string) {
	// The first stream does not end in the middle of a repeat.
	split := h.IntN(len(sent))
	isLater := func(change string) bool {
		return slices.Index(h.changes, change) > slices.Index(h.changes, sent[split-1])
	}
	for split > 0 && slices.ContainsFunc(sent[:split], isLater) {
		split--
	}
	streams := [][]string{sent[:split], sent[split:]}
	bias := 1 + h.IntN(9)
	for len(read) < len(sent) {
		stream := 0
		if h.IntN(10) < bias {
			stream = 1
		}
		if len(streams[stream]) > 0 {
			read = append(read, fmt.Sprint(streams[stream][0], " ", stream+1))
			streams[stream] = streams[stream][1:]
		}
	}
	return read
}

func TestAKeyEndsWithTheRowOfTheDatabase(t *testing.T) {
	for _, kind := range []struct {
		name                       string
		isDeferrable, hasPositions bool
	}{
		{"a deferrable key", true, true},
		{"a deferrable key without positions", true, false},
		{"made-up old rows", false, true},
		{"made-up old rows without positions", false, false},
	} {
		t.Run(kind.name, func(t *testing.T) {
			for seed := range uint64(*histories) {
				random := rand.New(rand.NewPCG(seed, 1))
				h := history{Rand: random, isDeferrable: kind.isDeferrable, hasPositions: kind.hasPositions}
				for transaction := range 1 + h.IntN(4) {
					h.runTransaction(transaction + 1)
				}
				changes := h.sent()
				if kind.hasPositions {
					changes = h.read(changes)
				}
				var k key
				k.applyAll(t, strings.Join(changes, ","))
				if want := strings.Join(h.rows, ""); k.current != want {
					t.Fatalf("seed %d: the key has the row %q, and should have %q, after\n%s",
						seed, k.current, want, strings.Join(changes, "\n"))
				}
			}
		})
	}
}
