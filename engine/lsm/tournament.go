package lsm

import (
	"bytes"
	"math"
	"math/bits"
)

// tournament finds the cursors that stand at the lowest key, in a time that grows with the logarithm of their number.
// It is a binary tree with a leaf for each cursor, in which each inner node describes the lowest key below it.
type tournament struct {
	cursors []*cursor
	// nodes[1] is the root, and the children of nodes[i] are nodes[2*i] and nodes[2*i+1]. The second half is the
	// leaves.
	nodes []winner
}

// winner describes the lowest key of some cursors.
type winner struct {
	// keyPrefix is the first 8 bytes of the key.
	keyPrefix uint64
	// first is the index of the first cursor that stands at the key.
	first int32
	// ties counts the cursors that stand at the key. It is 0 if all of the cursors are at their end.
	ties int32
}

var noWinner = winner{keyPrefix: math.MaxUint64}

func newTournament(cursors []*cursor) tournament {
	leaves := 1 << bits.Len(uint(max(len(cursors), 1)-1))
	t := tournament{cursors: cursors, nodes: make([]winner, 2*leaves)}
	for i := range t.nodes {
		t.nodes[i] = noWinner
	}
	for i := range cursors {
		t.update([]int{i})
	}
	return t
}

// update takes note of the cursors that have moved, given their indexes in ascending order.
func (t *tournament) update(moved []int) {
	leaves := len(t.nodes) / 2
	for n, i := range moved {
		best := noWinner
		if key := t.cursors[i].key; key != nil {
			best = winner{keyPrefix: eightBytesAt(key, 0), first: int32(i), ties: 1}
		}
		// The nodes that also lie above the next moved cursor must wait for that cursor's leaf.
		levels := bits.Len(uint(leaves)) - 1
		if n+1 < len(moved) {
			levels = bits.Len(uint(i^moved[n+1])) - 1
		}
		node := leaves + i
		t.nodes[node] = best
		for range levels {
			other := t.nodes[node^1]
			if other.keyPrefix == best.keyPrefix {
				best = t.breakTie(best, other)
			}
			if other.keyPrefix < best.keyPrefix {
				best = other
			}
			node /= 2
			t.nodes[node] = best
		}
	}
}

// breakTie returns the winner of two that have the same key prefix.
func (t *tournament) breakTie(a, b winner) winner {
	if a.ties == 0 {
		return b
	}
	if b.ties == 0 {
		return a
	}
	// No key is a prefix of another. So a key that ends within the key prefix equals the other key.
	if key := t.cursors[a.first].key; len(key) > 8 {
		switch bytes.Compare(key, t.cursors[b.first].key) {
		case -1:
			return a
		case 1:
			return b
		}
	}
	return winner{keyPrefix: a.keyPrefix, first: min(a.first, b.first), ties: a.ties + b.ties}
}

// appendLowest appends the indexes of the cursors below a node that stand at the node's key, in ascending order.
func (t *tournament) appendLowest(indexes []int, node int) []int {
	best := t.nodes[node]
	for best.ties > 1 {
		left := t.nodes[2*node]
		leftHasKey := left.ties > 0 && left.first == best.first
		if leftHasKey && left.ties == best.ties {
			node = 2 * node
			continue
		}
		if leftHasKey {
			indexes = t.appendLowest(indexes, 2*node)
		}
		node = 2*node + 1
		best = t.nodes[node]
	}
	if best.ties == 1 {
		indexes = append(indexes, int(best.first))
	}
	return indexes
}
