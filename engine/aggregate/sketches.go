package aggregate

import (
	"fmt"

	"merger/engine/aggregate/sketch"
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// buildUnion unites serialised sets. What says what they are, and sensitive how their order can show.
func buildUnion(unite sketch.Union, what, sensitive string) func(*schema.Type, *option.Reader) *function {
	united := func(sets ...[]byte) (value.Value, error) {
		data, err := unite(sets...)
		if err != nil {
			return value.Value{}, fmt.Errorf("the value is not a serialised %s (%w); have the producer send one, or null", what, err)
		}
		return value.Text(value.View(data)), nil
	}
	return func(t *schema.Type, _ *option.Reader) *function {
		if t.Kind != schema.VarBinary {
			return nil
		}
		return &function{
			commutes: true, sensitive: sensitive,
			// The first input is stored as it is, but a damaged one must not be blamed on the next.
			start: func(input value.Value) (value.Value, error) {
				_, err := united(value.Bytes(input.S))
				return input, err
			},
			add: func(total, input value.Value) (value.Value, error) {
				return united(value.Bytes(total.S), value.Bytes(input.S))
			},
		}
	}
}
