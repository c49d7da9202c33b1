package schema

import "slices"

// Fields is a list of columns.
type Fields []Field

// Index returns the position of the named field, or -1.
func (fs Fields) Index(name string) int {
	return slices.IndexFunc(fs, func(f Field) bool { return f.Name == name })
}

// IndexOfID returns the position of the field with an id, or -1.
func (fs Fields) IndexOfID(id int) int {
	return slices.IndexFunc(fs, func(f Field) bool { return f.ID == id })
}

// HighestID returns the highest id of a field, nested ones included.
func (fs Fields) HighestID() (highest int) {
	for _, f := range fs {
		highest = max(highest, f.ID, Fields(f.Type.Fields).HighestID())
	}
	return highest
}

// Indexes returns Index of each name.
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
	// ID numbers the versions of a table from 0.
	ID            int64
	Fields        Fields
	PrimaryKey    []string
	PartitionKeys []string
	Options       map[string]string
	Comment       string
}

// SortKey returns the primary key without the partition columns. It orders the rows of a bucket.
func (t *Table) SortKey() []string {
	return slices.DeleteFunc(slices.Clone(t.PrimaryKey), func(name string) bool {
		return slices.Contains(t.PartitionKeys, name)
	})
}
