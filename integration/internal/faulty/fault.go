// Package faulty is a storage.Store in memory that fails on request, for the fault simulations.
//
// All simulated processes share one Files. Each process reaches the files through a Store of its own, which asks the
// simulation what goes wrong with each request. Both types are safe for concurrent use.
package faulty

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	// ErrCrashed answers every request of a process that has crashed.
	ErrCrashed = errors.New("the process has crashed")
	// ErrFailed answers a request that the store has refused, or whose reply is lost.
	ErrFailed = errors.New("the store has failed")
)

// Fault is something that goes wrong in a simulation.
type Fault uint8

const (
	// None is a request that succeeds.
	None Fault = iota
	// Freeze stops a process for a while. The simulation carries it out, and not the store.
	Freeze
	// Wipe deletes local state before a process starts. The simulation carries it out too.
	Wipe
	// CrashBefore ends the process before its request takes effect.
	CrashBefore
	// Refusal fails a request, which takes no effect.
	Refusal
	// SaysMissing answers fs.ErrNotExist for a file that exists.
	SaysMissing
	// CutRead gives a file only up to the end of an Avro block or of a line, so that the file still parses.
	CutRead

	// The remaining faults happen only to writes.

	// CrashAfter ends the process after its request has taken effect.
	CrashAfter
	// LostReply fails a request that has taken effect.
	LostReply
	// Retry is a lost reply after which the client sends the request again.
	Retry
	// LateArrival fails a request, which takes effect at some later time.
	LateArrival

	faultKinds
)

var faultNames = [faultKinds]string{
	"", "freeze", "state wipe", "crash before", "refusal", "says missing", "cut read",
	"crash after", "lost reply", "retry", "late arrival",
}

func (f Fault) String() string { return faultNames[f] }

// Deck holds each fault of a request as often as it should be drawn. Faults that a process survives are the most
// frequent, so that processes live long enough to race.
var Deck = slices.Concat(
	slices.Repeat([]Fault{Freeze}, 30),
	slices.Repeat([]Fault{Retry}, 10),
	[]Fault{CrashBefore, CrashAfter, CrashAfter, Refusal, LostReply, LateArrival},
	slices.Repeat([]Fault{SaysMissing, CutRead}, 2),
)

// Counts holds how often each fault has happened.
type Counts [faultKinds]int

// Total returns the number of all faults.
func (c *Counts) Total() (total int) {
	for _, count := range c[None+1:] {
		total += count
	}
	return total
}

func (c *Counts) String() string {
	var kinds []string
	for fault := None + 1; fault < faultKinds; fault++ {
		kinds = append(kinds, fmt.Sprint(fault, " ", c[fault]))
	}
	return fmt.Sprintf("%d faults: %s", c.Total(), strings.Join(kinds, ", "))
}
