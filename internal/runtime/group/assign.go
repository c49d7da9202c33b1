package group

import (
	"cmp"
	"maps"
	"slices"
)

// Buckets lists buckets by table. A table's name includes its number of buckets, so that a change of that makes it another.
type Buckets map[string][]int32

func (b Buckets) has(s slot) bool { return slices.Contains(b[s.table], s.bucket) }

func (b Buckets) covers(other Buckets) bool {
	for table, buckets := range other {
		if slices.ContainsFunc(buckets, func(bucket int32) bool { return !b.has(slot{table, bucket}) }) {
			return false
		}
	}
	return true
}

type slot struct {
	table  string
	bucket int32
}

// request is what an instance tells the group's leader.
type request struct {
	// Tables has the number of buckets of each table that it can write.
	Tables map[string]int `json:"tables"`
	// Given is its last assignment, which is of this generation, and Busy the buckets that it has yet to commit and let go.
	Given      Buckets `json:"given"`
	Generation int32   `json:"generation"`
	Busy       Buckets `json:"busy"`
}

// assignment is the leader's answer.
type assignment struct {
	Buckets Buckets `json:"buckets"`
	// Settled is set unless some bucket waits for an instance to let go of it.
	Settled bool `json:"settled"`
}

// assign divides the buckets evenly, and moves as few as it can. One that is moved goes to nobody until its instance has
// let go of it, and joins again to say so.
func assign(requests map[string]request) map[string]assignment {
	members := slices.Sorted(maps.Keys(requests))
	owners := map[slot]string{}
	loads := map[string]int{}
	for _, member := range members {
		r := requests[member]
		for table, count := range r.Tables {
			for bucket := range int32(count) {
				s := slot{table, bucket}
				if other := owners[s]; r.Given.has(s) && (other == "" || requests[other].Generation < r.Generation) {
					owners[s] = member
				} else {
					owners[s] = other
				}
			}
		}
	}
	// The highest buckets move first, of each table in turn.
	slots := slices.SortedFunc(maps.Keys(owners), func(a, b slot) int { return cmp.Or(cmp.Compare(b.bucket, a.bucket), cmp.Compare(a.table, b.table)) })
	for _, owner := range owners {
		loads[owner]++
	}
	idlest := func(s slot) (best string) {
		for _, member := range members {
			if requests[member].Tables[s.table] > 0 && (best == "" || loads[member] < loads[best]) {
				best = member
			}
		}
		return best
	}
	for {
		var next slot
		gainMax := 1
		for _, s := range slots {
			gain := loads[owners[s]] - loads[idlest(s)]
			if owners[s] == "" {
				gain = len(slots) + 1
			}
			if gain > gainMax {
				next = s
				gainMax = gain
			}
		}
		if gainMax == 1 {
			return answer(requests, owners)
		}
		loads[owners[next]]--
		owners[next] = idlest(next)
		loads[owners[next]]++
	}
}

func answer(requests map[string]request, owners map[slot]string) map[string]assignment {
	given := map[string]Buckets{}
	settled := true
	for member := range requests {
		given[member] = Buckets{}
	}
	for s, owner := range owners {
		held := false
		for member, r := range requests {
			held = held || (member != owner && r.Busy.has(s) && !requests[owner].Given.has(s))
		}
		settled = settled && !held
		if !held {
			given[owner][s.table] = append(given[owner][s.table], s.bucket)
		}
	}
	answers := map[string]assignment{}
	for member, buckets := range given {
		for _, list := range buckets {
			slices.Sort(list)
		}
		answers[member] = assignment{buckets, settled}
	}
	return answers
}
