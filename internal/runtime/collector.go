package runtime

import (
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Collector computes the bucket and the sort key of each event (a row bound for a table) of one table, and gathers the
// events until Drain moves them into a buffer. It serves one goroutine.
type Collector struct {
	table  *catalog.Table
	router *paimon.Router
	batch  lsm.Batch
	// key is reused for each event.
	key []byte
}

// NewCollector returns an empty Collector.
func NewCollector(table *catalog.Table) *Collector {
	return &Collector{table: table, router: table.NewRouter()}
}

// Add gathers a copy of an event. The event's key columns must be set.
func (c *Collector) Add(event *value.Event) { c.addTo(c.router.Route(event.Values), event) }

func (c *Collector) addTo(bucket value.BucketID, event *value.Event) {
	c.key = value.AppendKey(c.key[:0], c.table.Schema.Fields, c.table.EventKey, event.Values)
	c.batch.Add(bucket, c.key, event)
}

// Drain moves the gathered events into a buffer.
func (c *Collector) Drain(into *lsm.Buffer) {
	into.Add(&c.batch)
	c.batch.Truncate(0)
}
