package exec

import (
	"context"
	"errors"

	"merger/internal/catalog"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
)

// CompleteMove gives the insert of a change of a mirror's key the values that it has left out, from what the old key's
// delete has stored in a table's states. It reports false if that delete has not been committed. Any other event is
// complete as it is.
func CompleteMove(
	ctx context.Context, table *catalog.Table, states *state.Draft, event *value.Event,
) (isComplete bool, err error) {
	if moveOf(event) == 0 || event.Kind != value.Insert || !event.Unchanged {
		return true, nil
	}
	handovers, err := states.NewReader(ctx, handoversState)
	if err != nil {
		return false, err
	}
	h := heldRows{sink: &sink.Sink{Table: table}, states: states}
	isComplete, err = h.complete(ctx, handovers, event)
	return isComplete, errors.Join(err, handovers.Close())
}
