package plan

import (
	"math"
	"slices"
	"time"
)

// An operator keeps the rows of each input for a time to live (TTL). A TTL does not count in Hash, so that it can be
// changed for the stored state.

// Forever is the TTL of rows that never expire.
const Forever time.Duration = math.MaxInt64

// TTLs returns the TTL of each input of a Join, an Aggregate or a Rank. It returns nil for any other node.
func TTLs(node Node) []time.Duration {
	var ttls []time.Duration
	switch node := node.(type) {
	case *Join:
		ttls = slices.Clone(node.TTLs[:])
	case *Aggregate:
		ttls = []time.Duration{node.TTL}
	case *Rank:
		ttls = []time.Duration{node.TTL}
	default:
		return nil
	}
	// A node with a single group never falls idle, and VALUES never come again.
	hasOneKey := slices.ContainsFunc(UniqueKeys(node), func(key []int) bool { return len(key) == 0 })
	if rank, isRank := node.(*Rank); isRank {
		hasOneKey = len(rank.Partition) == 0
	}
	for i, input := range node.Inputs() {
		if ttls[i] <= 0 || hasOneKey || len(Scans(input)) == 0 {
			ttls[i] = Forever
		}
	}
	return ttls
}

// Expires reports whether an operator of a tree has a TTL other than Forever.
func Expires(node Node) bool {
	isFinite := func(ttl time.Duration) bool { return ttl != Forever }
	expires := func(operator Operator) bool { return slices.ContainsFunc(TTLs(operator), isFinite) }
	return slices.ContainsFunc(NodesOf[Operator](node), expires)
}

// WithDefaultTTL returns a tree in which each TTL that no hint has set is the given one.
func WithDefaultTTL(root Node, ttl time.Duration) Node {
	return bottomUp(root, func(node Node, withTTL func(Node) Node) Node {
		return setDefaultTTL(node.withInputs(mapInputs(node, withTTL)), ttl)
	})
}

// setDefaultTTL changes a node that is still being built, and returns it.
func setDefaultTTL(node Node, ttl time.Duration) Node {
	var fields []*time.Duration
	switch node := node.(type) {
	case *Join:
		fields = []*time.Duration{&node.TTLs[0], &node.TTLs[1]}
	case *Aggregate:
		fields = []*time.Duration{&node.TTL}
	case *Rank:
		fields = []*time.Duration{&node.TTL}
	}
	for _, field := range fields {
		if *field == 0 {
			*field = ttl
		}
	}
	return node
}
