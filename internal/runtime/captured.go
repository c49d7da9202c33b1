package runtime

import (
	"sync"

	"merger/internal/source"
)

// capturedTables remembers, for each topic of a change-capture source such as Debezium, which database table its
// changes come from. A source that reads files, and not Kafka, counts as one topic. A change from a second database
// table stops the job.
//
// The database table's name is committed with the read positions (offsets). Otherwise a job that has stopped at such a
// change would meet that change first after a restart, and take the second table for the right one.
//
// A capturedTables is safe for concurrent use.
type capturedTables struct{ byTopic sync.Map }

// first returns the first table name that has been given for a topic, or "". If no name has been given yet, it
// remembers table, unless table is "".
func (c *capturedTables) first(topic, table string) string {
	first, known := c.byTopic.Load(topic)
	if !known && table == "" {
		return ""
	}
	if !known {
		first, _ = c.byTopic.LoadOrStore(topic, table)
	}
	return first.(string)
}

// restore takes the table names from positions.
func (c *capturedTables) restore(positions []source.Position) {
	for _, position := range positions {
		c.first(position.Topic, position.CapturedTable)
	}
}
