package checkpoint

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/google/uuid"
)

// An owner token identifies a run, which is one start of a job. The run claims a table's sources by committing its
// token. A token is an optional name followed by a version 7 UUID. Such a UUID begins with a time in milliseconds, so
// tokens tell which of two runs has started later. A run may claim a table long after its start, and needs that order
// so as not to displace a newer run. Safety does not depend on the order: whichever run claims last fences the other,
// which can then commit no more.

const (
	uuidTextLength = 36
	uuidVersion    = 7
)

// newToken returns the owner token of a run. As with a Lamport clock, the token is later than each token that the run
// has found in the table's latest snapshot, even if the clock of this machine is behind.
func newToken(name string, started time.Time, found Progress) string {
	millis := uint64(started.UnixMilli())
	for _, read := range found.Sources {
		for _, buckets := range read.All() {
			owner := startOrder(buckets.Owner)
			millis = max(millis, binary.BigEndian.Uint64(owner[:])>>16+1)
		}
	}
	id := uuid.New()
	copy(id[:6], binary.BigEndian.AppendUint64(nil, millis<<16))
	id[6] = uuidVersion<<4 | id[6]&0x0f
	return name + id.String()
}

// startedLater reports whether the run with one token has started later than the run with another.
func startedLater(token, other string) bool {
	a := startOrder(token)
	b := startOrder(other)
	return bytes.Compare(a[:], b[:]) > 0
}

// startOrder returns the UUID of a token. Earlier releases made random tokens, which get the lowest UUID.
func startOrder(token string) uuid.UUID {
	id, err := uuid.Parse(token[max(0, len(token)-uuidTextLength):])
	if err != nil || id.Version() != uuidVersion {
		return uuid.Nil
	}
	return id
}
