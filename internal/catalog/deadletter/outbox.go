package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// A dead letter is an input record that a table could not take. The commit that skips such records stores them in an
// outbox file, and a later commit applies that file to the table's dead-letter table.

// OutboxEntry adds a dead letter to the dead-letter table, or removes one. A removal holds the whole dead letter,
// because a rollback of the table undoes the entries, and must then restore the dead letter.
type OutboxEntry struct {
	DeadLetter
	Removed bool `json:"removed,omitempty"`
}

// Encode returns the content of an outbox file. It has a line of JSON for each entry, in the order in which they apply.
func Encode(entries []OutboxEntry) ([]byte, error) {
	var data bytes.Buffer
	lines := json.NewEncoder(&data)
	for i := range entries {
		if err := lines.Encode(&entries[i]); err != nil {
			return nil, err
		}
	}
	return data.Bytes(), nil
}

// Parse is the inverse of Encode.
func Parse(data []byte) (entries []OutboxEntry, err error) {
	lines := json.NewDecoder(bytes.NewReader(data))
	for {
		var entry OutboxEntry
		err := lines.Decode(&entry)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
}
