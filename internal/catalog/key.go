package catalog

import "merger/schema"

// KeyOf names the columns that identify a row of a table: the primary key, or the columns in the option 'merger.key'.
// An append table has none.
func KeyOf(definition *schema.Table) []string { return forMerging(definition).PrimaryKey }
