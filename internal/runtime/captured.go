package runtime

import (
	"sync"

	"merger/internal/source"
)

// capturedTables remembers, for each topic of a change stream, the database table whose changes it has had. All files
// of a source count as one topic. Positions store the name, so that a job that has stopped at another table's change
// does not take that table for its own when it starts again.
type capturedTables struct{ byTopic sync.Map }

// first is decode.Hooks.FirstTable for a topic.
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

// restore takes the tables from stored positions.
func (c *capturedTables) restore(positions []source.Position) {
	for _, p := range positions {
		c.first(p.Topic, p.CapturedTable)
	}
}
