package group

import (
	"cmp"
	"maps"
	"slices"
)

// This file decides which instance (process) of a job writes which bucket. A bucket is a hash partition of a table, and
// has one writer at a time. Whenever instances join or leave, there is a rebalance: each instance (a member) sends a
// request, and one of them, the leader, calls assign.

// Buckets lists bucket numbers by table. The table's name here includes its number of buckets, so a table that has been
// rescaled counts as a different table.
type Buckets map[string][]int32

func (b Buckets) has(s tableBucket) bool { return slices.Contains(b[s.table], s.bucket) }

// containsAll reports whether b has every bucket that other has.
func (b Buckets) containsAll(other Buckets) bool {
	for table, buckets := range other {
		if slices.ContainsFunc(buckets, func(bucket int32) bool { return !b.has(tableBucket{table, bucket}) }) {
			return false
		}
	}
	return true
}

// tableBucket is one bucket of one table, the unit that is assigned to an instance.
type tableBucket struct {
	table  string
	bucket int32
}

// request is what each instance sends to the leader when it joins. Instances of different releases exchange it as JSON,
// so the tags must not change.
type request struct {
	// Tables holds the number of buckets of each table that the instance can write.
	Tables map[string]int `json:"tables"`
	// Assigned is the instance's latest assignment.
	Assigned Buckets `json:"given"`
	// Generation is the number that Kafka's group coordinator gave to the rebalance in which that assignment was made.
	Generation int32 `json:"generation"`
	// Busy holds the buckets that the instance is still writing. They must not go to another instance yet.
	Busy Buckets `json:"busy"`
}

// assignment is the leader's answer to one instance.
type assignment struct {
	Buckets Buckets `json:"buckets"`
	// Settled is set if every bucket has an owner. It is not set while some bucket waits for its old owner to release
	// it.
	Settled bool `json:"settled"`
}

// assign divides the buckets among the members, given each member's request by its member id.
//
// It works like Kafka's cooperative sticky assignor. The buckets are spread evenly, and as few as possible change
// owner. A bucket that changes owner does so in two rebalances. In the first, it is assigned to nobody. Its old owner
// then commits, releases the bucket and joins again, and in that second rebalance the new owner gets it.
func assign(requests map[string]request) map[string]assignment {
	b := newBalancer(requests)
	for {
		bucket, found := b.bestMove()
		if !found {
			return buildAssignments(requests, b.owners)
		}
		b.move(bucket)
	}
}

// balancer moves buckets, one at a time, from members with many buckets to members with few.
type balancer struct {
	requests map[string]request
	// members holds the member ids, sorted so that the result is deterministic.
	members []string
	// buckets holds all buckets in the order in which they are considered for a move: highest numbers first.
	buckets []tableBucket
	// owners holds the member that owns each bucket, or "" for a bucket without an owner.
	owners map[tableBucket]string
	// loads counts the buckets of each member.
	loads map[string]int
}

// newBalancer starts from the members' latest assignments. If two members claim a bucket, the claim from the later
// generation wins.
func newBalancer(requests map[string]request) *balancer {
	b := &balancer{
		requests: requests,
		members:  slices.Sorted(maps.Keys(requests)),
		owners:   map[tableBucket]string{},
		loads:    map[string]int{},
	}
	for _, member := range b.members {
		r := requests[member]
		for table, count := range r.Tables {
			for number := range int32(count) {
				bucket := tableBucket{table, number}
				owner := b.owners[bucket]
				if r.Assigned.has(bucket) && (owner == "" || requests[owner].Generation < r.Generation) {
					owner = member
				}
				b.owners[bucket] = owner
			}
		}
	}
	b.buckets = slices.SortedFunc(maps.Keys(b.owners), func(x, y tableBucket) int {
		return cmp.Or(cmp.Compare(y.bucket, x.bucket), cmp.Compare(x.table, y.table))
	})
	for _, owner := range b.owners {
		b.loads[owner]++
	}
	return b
}

// leastLoaded returns the member with the fewest buckets among those that can write a table.
func (b *balancer) leastLoaded(table string) (best string) {
	for _, member := range b.members {
		canWrite := b.requests[member].Tables[table] > 0
		if canWrite && (best == "" || b.loads[member] < b.loads[best]) {
			best = member
		}
	}
	return best
}

// bestMove returns the next bucket to move: a bucket without an owner, or else the bucket whose owner's load exceeds
// the least load by the most. It reports false if no move would make the loads more even.
func (b *balancer) bestMove() (best tableBucket, found bool) {
	// A move between two members whose loads differ by 1 would only swap their loads.
	largestExcess := 1
	for _, bucket := range b.buckets {
		owner := b.owners[bucket]
		if owner == "" {
			return bucket, true
		}
		excess := b.loads[owner] - b.loads[b.leastLoaded(bucket.table)]
		if excess > largestExcess {
			best = bucket
			largestExcess = excess
		}
	}
	return best, largestExcess > 1
}

// move gives a bucket to the least loaded member that can write its table.
func (b *balancer) move(bucket tableBucket) {
	b.loads[b.owners[bucket]]--
	b.owners[bucket] = b.leastLoaded(bucket.table)
	b.loads[b.owners[bucket]]++
}

// buildAssignments returns each member's assignment. It withholds a bucket from its new owner while another member is
// still writing that bucket.
func buildAssignments(requests map[string]request, owners map[tableBucket]string) map[string]assignment {
	assigned := map[string]Buckets{}
	for member := range requests {
		assigned[member] = Buckets{}
	}
	settled := true
	for bucket, owner := range owners {
		isNewOwner := !requests[owner].Assigned.has(bucket)
		if isNewOwner && isBusyElsewhere(requests, bucket, owner) {
			settled = false
			continue
		}
		assigned[owner][bucket.table] = append(assigned[owner][bucket.table], bucket.bucket)
	}
	assignments := map[string]assignment{}
	for member, buckets := range assigned {
		for _, numbers := range buckets {
			slices.Sort(numbers)
		}
		assignments[member] = assignment{buckets, settled}
	}
	return assignments
}

// isBusyElsewhere reports whether a member other than owner is still writing a bucket.
func isBusyElsewhere(requests map[string]request, bucket tableBucket, owner string) bool {
	for member, r := range requests {
		if member != owner && r.Busy.has(bucket) {
			return true
		}
	}
	return false
}
