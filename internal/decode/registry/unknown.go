package registry

import (
	"maps"
	"sync"
	"time"
)

const (
	// lagMax is how long a registry may deny a schema that it has just registered. A follower answers from its own
	// cache, and the first record of a new schema is just when it is asked.
	lagMax = 5 * time.Second
	// lagMin is the patience that is left when many ids have proved unknown.
	lagMin = 100 * time.Millisecond
	// askAgainAfter keeps a run of records with one unknown id from flooding the registry.
	askAgainAfter = time.Second
	// forgetAfter is how long an unknown id is remembered after the last question about it.
	forgetAfter = time.Minute
)

// unknownSchemas remembers the ids that the registry has denied, so that bad records do not each wait for it.
type unknownSchemas struct {
	mu sync.Mutex
	// denied holds the time of each id's last denial.
	denied map[string]time.Time
}

// unknownByPlace holds the *unknownSchemas of each registry. A process makes a new client whenever it binds a job
// again, and the same records must not wait again for that.
var unknownByPlace sync.Map

func unknownAt(place string) *unknownSchemas {
	u, _ := unknownByPlace.LoadOrStore(place, &unknownSchemas{})
	return u.(*unknownSchemas)
}

// patienceFor returns how long to wait for a schema that the registry denies, and whether to ask for it at all.
//
// An id gets one wait. Each id that has lately proved unknown halves the wait of the next, since a topic with many of
// them holds something other than Avro.
func (u *unknownSchemas) patienceFor(id string) (patience time.Duration, due bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if last, known := u.denied[id]; known && time.Since(last) < forgetAfter {
		return 0, time.Since(last) >= askAgainAfter
	}
	maps.DeleteFunc(u.denied, func(_ string, last time.Time) bool { return time.Since(last) >= forgetAfter })
	return max(lagMax>>len(u.denied), lagMin), true
}

func (u *unknownSchemas) add(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.denied == nil {
		u.denied = map[string]time.Time{}
	}
	u.denied[id] = time.Now()
}
