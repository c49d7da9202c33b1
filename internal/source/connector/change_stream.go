package connector

import "strings"

// IsChangeStream reports whether the source's records are inserts, updates and deletes, and not only new rows.
func (c *Connector) IsChangeStream() bool { return c.value.format.Retracts || c.UpsertKey != nil }

// MayShareKeys reports whether the source may come from a database that lets two rows have one key until their
// transaction commits, as PostgreSQL does under a deferrable constraint.
func (c *Connector) MayShareKeys() bool { return strings.HasPrefix(c.value.format.Name, "debezium") }
