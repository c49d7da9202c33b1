package schema

import "slices"

// Fields is the columns of a table or the fields of a ROW, in order.
type Fields []Field

// Index returns the position of the named field, or -1.
func (fs Fields) Index(name string) int {
	return slices.IndexFunc(fs, func(f Field) bool { return f.Name == name })
}

// IndexOfID returns the position of the field that has the given id, or -1.
func (fs Fields) IndexOfID(id int) int {
	return slices.IndexFunc(fs, func(f Field) bool { return f.ID == id })
}

// HighestID returns the highest id among the fields and all fields that are nested in them, or 0 if there are no
// fields.
func (fs Fields) HighestID() (highest int) {
	for _, f := range fs {
		highest = max(highest, f.ID, Fields(f.Type.Fields).HighestID())
	}
	return highest
}

// Indexes returns the position of each named field, with -1 for an unknown name.
func (fs Fields) Indexes(names []string) []int {
	positions := make([]int, len(names))
	for i, name := range names {
		positions[i] = fs.Index(name)
	}
	return positions
}

// Names returns the fields' names in order.
func (fs Fields) Names() []string {
	names := make([]string, len(fs))
	for i, f := range fs {
		names[i] = f.Name
	}
	return names
}

// Table is one version of a table's definition.
type Table struct {
	// ID is Paimon's schema id. It is 0 for a table's first version, and grows by one with each change.
	ID            int64
	Fields        Fields
	PrimaryKey    []string
	PartitionKeys []string
	Options       map[string]string
	Comment       string
}

// SortKey returns the columns of the primary key that are not partition keys. Data files are sorted by these columns.
// Paimon calls them the trimmed primary key.
func (t *Table) SortKey() []string {
	return slices.DeleteFunc(slices.Clone(t.PrimaryKey), func(name string) bool {
		return slices.Contains(t.PartitionKeys, name)
	})
}
