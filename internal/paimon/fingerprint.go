package paimon

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// Fingerprint tells a snapshot from any other with the same id, as in a table that was dropped and created again. Not
// every engine gives a snapshot a UUID, but each gives it a manifest list with a random name. Tables store
// fingerprints, so they must never change.
func (s *Snapshot) Fingerprint() string {
	return strconv.FormatInt(s.ID, 10) + "-" + strconv.FormatUint(xxhash.Sum64String(s.DeltaManifestList), 16)
}
