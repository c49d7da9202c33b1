package partialupdate

import (
	"errors"
	"fmt"
	"strings"

	"merger/internal/value"
)

// An event is a row on its way to the table. It is an add (an insert, +I, or the new row of an update, +U) or a
// retraction (the old row of an update, -U, or a delete, -D). Events wait in a buffer until RowMerger.Fold merges each
// into the stored row of its key.

// ErrNull is wrapped by the error for an event that has a null in a key column or a NOT NULL column.
var ErrNull = errors.New("is null, but the table declares it NOT NULL or part of the key")

var errUnchangedWithoutKey = errors.New("the update leaves out a large value, and a table without a key has no " +
	"stored row to take it from; have the capture tool send whole rows")

// Admit applies the rules that need no stored row, before an event is buffered. It checks the NOT NULL columns, and
// sets the event's kind from rowkind.field. It reports false if the table's options discard events of that kind, and
// fails if the table has no rule for that kind.
func (r *Rules) Admit(event *value.Event) (bool, error) {
	for _, column := range r.notNull {
		if event.Values[column].Valid || event.Values[column] == value.Unchanged {
			continue
		}
		if !event.KeyOnly || r.isKey(column) {
			return false, fmt.Errorf("the column %s %w; filter such records with WHERE, or fill it with COALESCE",
				r.fields[column].Name, ErrNull)
		}
	}
	if r.rowKindColumn >= 0 && !event.KeyOnly {
		if err := r.setKindFromColumn(event); err != nil {
			return false, err
		}
	}
	if event.Kind.Retracts() {
		return r.admitRetraction(event)
	}
	if r.isKeyless() && event.Unchanged {
		return false, errUnchangedWithoutKey
	}
	return true, nil
}

func (r *Rules) admitRetraction(event *value.Event) (bool, error) {
	if r.ignoreDelete || (r.ignoreUpdateBefore && event.Kind == value.UpdateBefore) {
		return false, nil
	}
	// A retraction that has only its key is no error if the key has no stored row. Only Fold knows whether it has one,
	// so the check is left to Fold.
	if event.KeyOnly && !r.isKeyless() {
		return true, nil
	}
	// Every engine can replace a revocable add by the add that follows.
	if event.Paired && event.Lineage.Role.IsRevocable() {
		return true, nil
	}
	// A join takes a row back even if no source deletes anything, as when a padded row finds its match.
	if event.Origin.IsOfResult() && event.Lineage.Role.IsRevocable() {
		return true, nil
	}
	if err := r.checkRetraction(event.Kind); err != nil {
		return false, err
	}
	return true, nil
}

// checkRetraction fails if the table has no rule for a retraction.
func (r *Rules) checkRetraction(kind value.Kind) error {
	switch {
	case r.isKeyless():
		return fmt.Errorf("a table without a primary key cannot take a %s; give the table a primary key, "+
			"or set 'ignore-delete' = 'true' to append every new version of a row and discard the rest", kind)
	case r.engine == firstRow:
		return fmt.Errorf("a first-row table cannot take a %s; set 'ignore-delete' = 'true' to discard them", kind)
	case r.engine == partialUpdate && len(r.declared) == 0 && !r.removeOnDelete:
		return fmt.Errorf("a partial-update table without sequence groups cannot take a %s; "+
			"set 'ignore-delete' to discard them, set 'partial-update.remove-record-on-delete' to remove the row, "+
			"or declare sequence groups", kind)
	}
	return nil
}

func (r *Rules) setKindFromColumn(event *value.Event) error {
	text := event.Values[r.rowKindColumn]
	for kind := value.Insert; kind <= value.Delete; kind++ {
		if strings.EqualFold(text.S, kind.String()) {
			event.Kind = kind
			return nil
		}
	}
	field := &r.fields[r.rowKindColumn]
	return fmt.Errorf("the column %s holds %s, but as the 'rowkind.field' it must be +I, -U, +U or -D",
		field.Name, value.AppendJSON(nil, &field.Type, text))
}
