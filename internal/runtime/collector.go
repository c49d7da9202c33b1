package runtime

import (
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Collector gives the events of one table their bucket and their sort key, and gathers them for a buffer. It serves one
// goroutine.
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

// Add copies an event whose key columns are set.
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
