package connector

// IsChangeStream reports whether the source's records are inserts, updates and deletes, and not only new rows.
func (c *Connector) IsChangeStream() bool { return c.value.format.Retracts || c.UpsertKey != nil }
