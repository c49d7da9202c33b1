package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// Change adds a letter, or removes one. A removal holds the whole letter, so that a rollback can bring it back.
type Change struct {
	Letter
	Removed bool `json:"removed,omitempty"`
}

// Encode returns an outbox file: a line of JSON for each change, in the order in which they apply.
func Encode(changes []Change) ([]byte, error) {
	var data bytes.Buffer
	lines := json.NewEncoder(&data)
	for i := range changes {
		if err := lines.Encode(&changes[i]); err != nil {
			return nil, err
		}
	}
	return data.Bytes(), nil
}

// Parse reads an outbox file.
func Parse(data []byte) (changes []Change, err error) {
	for lines := json.NewDecoder(bytes.NewReader(data)); ; {
		var c Change
		if err := lines.Decode(&c); errors.Is(err, io.EOF) {
			return changes, nil
		} else if err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
}
