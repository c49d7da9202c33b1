package registry

import (
	"maps"
	"sync"
	"time"
)

const (
	// lagMax is how long the answer "not found" is retried. A replica of the schema registry answers from its own
	// cache, which may lag, and a consumer often asks for a new schema just after the producer has registered it.
	lagMax = 5 * time.Second
	// lagMin is the shortest such wait. It applies when many ids have turned out to be unknown.
	lagMin = 100 * time.Millisecond
	// askAgainAfter is the least time between two requests for an unknown id. It keeps a long run of records with that
	// id from flooding the registry.
	askAgainAfter = time.Second
	// forgetAfter is how long an unknown id is remembered after the last request for it.
	forgetAfter = time.Minute
)

// unknownSchemas remembers the schema ids that the registry does not know, so that only the first Kafka record with
// such an id waits for up to lagMax.
type unknownSchemas struct {
	mu sync.Mutex
	// lastNotFound holds, for each such id, when the registry last answered "not found".
	lastNotFound map[string]time.Time
}

// unknownByRegistry maps a registry's addresses to its *unknownSchemas. It is global because a job makes a new Client
// whenever it sets up its source tables again, as after their columns have changed, and records with the same unknown
// ids must not wait again.
var unknownByRegistry sync.Map

func unknownSchemasOf(addresses string) *unknownSchemas {
	u, _ := unknownByRegistry.LoadOrStore(addresses, &unknownSchemas{})
	return u.(*unknownSchemas)
}

// waitFor returns how long to retry if the registry answers "not found" for an id, and whether to ask at all.
//
// Only the first lookup of an id waits. Each id that was recently unknown halves the wait for the next id, because a
// topic with many unknown ids probably does not hold Avro at all.
func (u *unknownSchemas) waitFor(id string) (notFoundWait time.Duration, shouldAsk bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if last, known := u.lastNotFound[id]; known && time.Since(last) < forgetAfter {
		return 0, time.Since(last) >= askAgainAfter
	}
	maps.DeleteFunc(u.lastNotFound, func(_ string, last time.Time) bool { return time.Since(last) >= forgetAfter })
	return max(lagMax>>len(u.lastNotFound), lagMin), true
}

// add records that the registry has just answered "not found" for an id.
func (u *unknownSchemas) add(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lastNotFound == nil {
		u.lastNotFound = map[string]time.Time{}
	}
	u.lastNotFound[id] = time.Now()
}
