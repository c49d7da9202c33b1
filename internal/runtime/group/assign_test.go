package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func count(b Buckets) (n int) {
	for _, buckets := range b {
		n += len(buckets)
	}
	return n
}

// without returns the buckets of b that other does not have.
func without(b, other Buckets) Buckets {
	rest := Buckets{}
	for table, numbers := range b {
		for _, number := range numbers {
			if !other.has(tableBucket{table, number}) {
				rest[table] = append(rest[table], number)
			}
		}
	}
	return rest
}

// settle runs rebalances until every bucket has an owner, updating requests as real members would. It returns how many
// buckets were taken from members that stayed. It fails the test if a member is assigned a bucket that another member
// is still writing.
func settle(t *testing.T, requests map[string]request, generation *int32) (moved int) {
	for range 3 {
		*generation++
		answers := assign(requests)
		for member, answer := range answers {
			for other, r := range requests {
				overlaps := count(without(answer.Buckets, r.Busy)) < count(answer.Buckets)
				if other != member && overlaps {
					t.Fatalf("%s gets %v, while %s is busy with %v", member, answer.Buckets, other, r.Busy)
				}
			}
		}
		settled := true
		for member, answer := range answers {
			r := requests[member]
			moved += count(without(r.Assigned, answer.Buckets))
			r.Assigned = answer.Buckets
			r.Busy = answer.Buckets
			r.Generation = *generation
			requests[member] = r
			settled = settled && answer.Settled
		}
		if settled {
			return moved
		}
	}
	t.Fatal("the group does not settle")
	return 0
}

// Members join and leave at random. After each change, every bucket must have exactly one owner, and the loads must
// differ by at most 1. A member that leaves must move no other member's buckets, and a member that joins must take no
// more than its fair number.
func TestBucketsAreDividedEvenlyAndSeldomMove(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		tables := map[string]int{"a": 1 + random.IntN(16), "b": 1 + random.IntN(3)}
		total := tables["a"] + tables["b"]
		requests := map[string]request{}
		generation := int32(0)
		for step := range 30 {
			movesMax := 0
			if members := slices.Sorted(maps.Keys(requests)); len(members) > 1 && random.IntN(5) < 2 {
				delete(requests, members[random.IntN(len(members))])
			} else {
				requests[fmt.Sprint(random.IntN(100), "-", step)] = request{Tables: tables}
				movesMax = total / (len(members) + 1)
			}
			moved := settle(t, requests, &generation)
			owned := map[tableBucket]int{}
			for _, r := range requests {
				fewest := total / len(requests)
				most := (total + len(requests) - 1) / len(requests)
				if n := count(r.Assigned); n < fewest || n > most {
					t.Fatalf("seed %d: one of %d members has %d of %d buckets", seed, len(requests), n, total)
				}
				for table, buckets := range r.Assigned {
					for _, bucket := range buckets {
						owned[tableBucket{table, bucket}]++
					}
				}
			}
			if len(owned) != total || slices.Max(slices.Collect(maps.Values(owned))) > 1 || moved > movesMax {
				t.Fatalf("seed %d: %d buckets have moved, where %d would do, and the owners are %v", seed, moved,
					movesMax, owned)
			}
		}
	}
}

func TestTheNewerClaimToABucketStands(t *testing.T) {
	tables := map[string]int{"t": 2}
	first := Buckets{"t": {0}}
	answers := assign(map[string]request{
		"a": {Tables: tables, Assigned: first, Generation: 3},
		"b": {Tables: tables, Assigned: first, Generation: 4},
	})
	if got := fmt.Sprint(answers["a"].Buckets, answers["b"].Buckets); got != "map[t:[1]] map[t:[0]]" {
		t.Error(got)
	}
}
