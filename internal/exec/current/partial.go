package current

// IsPartial reports whether the table's copy of a source lacks rows that the table has already counted, or would lack
// them if the copy were begun now. Bind must have been called for the source.
func (c *Copies) IsPartial(sourceName string) bool {
	copied := c.find(sourceName)
	return copied != nil && copied.isPartial.Load()
}
