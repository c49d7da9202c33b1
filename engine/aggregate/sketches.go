package aggregate

import (
	"fmt"

	"merger/engine/aggregate/sketch"
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// unionBinder serves the functions that compute the union of serialised sets. FormatName names the sets' format in an
// error message.
func unionBinder(union sketch.Union, formatName, arrivalEffect string) binder {
	unionOf := func(sets ...[]byte) (value.Value, error) {
		data, err := union(sets...)
		if err != nil {
			return value.Value{}, fmt.Errorf("the value is not a serialised %s (%w); "+
				"have the producer send one, or null", formatName, err)
		}
		return value.Text(value.View(data)), nil
	}
	// The first input is stored as it is. It is checked all the same. Otherwise a damaged first input would only fail
	// in the union with the next input, and the error would blame that one.
	start := func(input value.Value) (value.Value, error) {
		_, err := unionOf(value.Bytes(input.S))
		return input, err
	}
	add := func(total, input value.Value) (value.Value, error) {
		return unionOf(value.Bytes(total.S), value.Bytes(input.S))
	}
	join := func(inputs []value.Value) (value.Value, error) {
		sets := make([][]byte, len(inputs))
		for i, input := range inputs {
			sets[i] = value.Bytes(input.S)
		}
		return unionOf(sets...)
	}
	return func(dataType *schema.Type, _ *option.Reader) *function {
		if dataType.Kind != schema.VarBinary {
			return nil
		}
		return &function{start: start, add: add, join: join, commutative: true, arrivalEffect: arrivalEffect}
	}
}
