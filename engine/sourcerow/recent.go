package sourcerow

import "slices"

// A capture tool that restarts sends its last changes again, in their order. Such a repeat is usually recognised by its
// log position. A change without a position is recognised by its identity instead: a hash of its transaction and rows.

// recentMax bounds the identities that one key keeps.
const recentMax = 32

// recent remembers a key's last changes that had a transaction, but no position.
type recent struct {
	// identities has the oldest change first.
	identities []uint32
	// sharedEnd is the index after the last change that has met several rows, or has left several.
	sharedEnd int
}

// identity returns 0 for a change that has a position. Identities are stored, so they must not change.
func (c *Change) identity() uint32 {
	if c.Version.Position != 0 {
		return 0
	}
	return max(1, uint32(mix(mix(uint64(c.Transaction))^uint64(c.Digest)<<32^uint64(c.OldDigest))))
}

// has reports whether a change is among the recent ones.
func (r *recent) has(c *Change) bool { return slices.Contains(r.identities, c.identity()) }

// hasShared reports whether a change is the last one that has had to do with several rows, or an earlier one.
func (r *recent) hasShared(c *Change) bool {
	return slices.Contains(r.identities[:r.sharedEnd], c.identity())
}

func (r *recent) add(c *Change, isShared bool) {
	if c.Version.Position != 0 {
		return
	}
	if !r.has(c) {
		dropped := max(0, len(r.identities)-recentMax+1)
		r.identities = append(slices.Clip(r.identities[dropped:]), c.identity())
		r.sharedEnd = max(0, r.sharedEnd-dropped)
	}
	if isShared {
		r.sharedEnd = len(r.identities)
	}
}
