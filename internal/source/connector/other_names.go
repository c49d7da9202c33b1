package connector

// OtherNamesOf returns the other names that messages may use for a column of a change stream, as the option
// 'merger.field.NAME.also-named' lists them.
func (c *Connector) OtherNamesOf(column int) []string {
	if names := c.value.spec.Key.OtherNames; column < len(names) {
		return names[column]
	}
	return nil
}
