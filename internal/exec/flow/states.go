package flow

import (
	"context"
	"errors"

	"merger/internal/state"
)

// updateState has work read a state as it is, and write its changes in key order. The changes are kept only if work
// succeeds.
func updateState(
	ctx context.Context, states *state.Draft, name string, work func(*state.Reader, *state.Writer) error,
) error {
	reader, err := states.NewReader(ctx, name)
	if err != nil {
		return err
	}
	writer := states.NewWriter(ctx, name)
	defer writer.Abort()
	if err := errors.Join(work(reader, writer), reader.Close()); err != nil {
		return err
	}
	return writer.Finish()
}

// putOrDelete sets a key's value. An empty value removes the key, if it is stored.
func putOrDelete(writer *state.Writer, key, value []byte, isStored bool) error {
	switch {
	case len(value) > 0:
		return writer.Put(key, value)
	case isStored:
		return writer.Delete(key)
	}
	return nil
}
