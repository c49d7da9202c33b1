package flow

import (
	"fmt"
	"slices"

	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

// Failure is a row from which a node cannot compute its output, as when it divides by zero. Such a row may be made of
// many records, so it is named by its values. The same row always fails in the same way.
type Failure struct {
	// Node identifies the node.
	Node string
	// ID is the row's id. It is valid only during the call that receives the Failure.
	ID []byte
	// Row is a JSON object of the row's columns that the node reads.
	Row string
	// IsWithdrawn is set if the row is being taken back, so that its earlier Failure no longer holds.
	IsWithdrawn bool
	Err         error
}

func (f *Failure) Error() string {
	const bytesMax = 400
	row := f.Row
	if len(row) > bytesMax {
		row = string([]rune(row[:bytesMax])) + "…"
	}
	return fmt.Sprintf("the row %s: %s", row, f.Err)
}

func (f *Failure) Unwrap() error { return f.Err }

// failures reports the failures of one node.
type failures struct {
	options *Options
	node    string
	fields  schema.Fields
	// shown marks the columns that Failure.Row has.
	shown []bool
}

// newFailures is for a node that evaluates a branch's expressions.
func newFailures(options *Options, node string, branch plan.Branch) failures {
	f := failures{options: options, node: node}
	if branch.Input != nil {
		f.fields = branch.Input.Fields()
		f.shown = plan.ColumnsRead(len(f.fields), append(slices.Clone(branch.Columns), branch.Filter)...)
	}
	return f
}

// report returns nil if the flow may go on without a row. IsOld says that the row is being taken back.
func (f *failures) report(id []byte, row []value.Value, isOld bool, cause error) error {
	var fields schema.Fields
	var values []value.Value
	for column, field := range f.fields {
		if f.shown[column] {
			fields = append(fields, field)
			values = append(values, row[column])
		}
	}
	text := string(value.AppendObject(nil, fields, values))
	failure := &Failure{Node: f.node, ID: id, Row: text, IsWithdrawn: isOld, Err: cause}
	if f.options.OnFailure == nil {
		return failure
	}
	return f.options.OnFailure(failure)
}
