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

// settle rebalances until all have their buckets, and returns how many have left a member that stays.
func settle(t *testing.T, requests map[string]request, generation *int32) (moved int) {
	for range 3 {
		*generation++
		answers := assign(requests)
		settled := true
		for member, answer := range answers {
			for other, r := range requests {
				for table, buckets := range answer.Buckets {
					if other != member && slices.ContainsFunc(buckets, func(b int32) bool { return r.Busy.has(slot{table, b}) }) {
						t.Fatalf("%s gets %v, while %s is busy with %v", member, answer.Buckets, other, r.Busy)
					}
				}
			}
		}
		for member, answer := range answers {
			r := requests[member]
			for table, buckets := range r.Given {
				moved += len(slices.DeleteFunc(slices.Clone(buckets), func(b int32) bool { return answer.Buckets.has(slot{table, b}) }))
			}
			r.Given = answer.Buckets
			r.Busy = answer.Buckets
			r.Generation = *generation
			settled = settled && answer.Settled
			requests[member] = r
		}
		if settled {
			return moved
		}
	}
	t.Fatal("the group does not settle")
	return 0
}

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
			owned := map[slot]int{}
			for _, r := range requests {
				if n := count(r.Given); n < total/len(requests) || n > (total+len(requests)-1)/len(requests) {
					t.Fatalf("seed %d: one of %d members has %d of %d buckets", seed, len(requests), n, total)
				}
				for table, buckets := range r.Given {
					for _, bucket := range buckets {
						owned[slot{table, bucket}]++
					}
				}
			}
			if len(owned) != total || slices.Max(slices.Collect(maps.Values(owned))) > 1 || moved > movesMax {
				t.Fatalf("seed %d: %d buckets have moved, where %d would do, and the owners are %v", seed, moved, movesMax, owned)
			}
		}
	}
}

func TestTheNewerClaimToABucketStands(t *testing.T) {
	tables := map[string]int{"t": 2}
	first := Buckets{"t": {0}}
	answers := assign(map[string]request{"a": {Tables: tables, Given: first, Generation: 3}, "b": {Tables: tables, Given: first, Generation: 4}})
	if got := fmt.Sprint(answers["a"].Buckets, answers["b"].Buckets); got != "map[t:[1]] map[t:[0]]" {
		t.Error(got)
	}
}
