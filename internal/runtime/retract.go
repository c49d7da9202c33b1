package runtime

import (
	"errors"
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/value"
)

const beforeImageHint = "have the capture tool send before images (for PostgreSQL, REPLICA IDENTITY FULL)"

// fillers are the texts that PostgreSQL's connector puts in the NOT NULL columns of a row of which it has only the key.
// One is an empty array.
var fillers = []string{"", "\x00", "{}", "AA==", "0", "00000000-0000-0000-0000-000000000000", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000Z"}

// isKeyOnly reports whether a change's old row says nothing beyond its key.
func (f *feed) isKeyOnly(c *decode.Change, old []value.Value) bool {
	if c.KeyOnly || old == nil || c.Partial == decode.Whole || len(f.payload) == 0 {
		return c.KeyOnly
	}
	return !slices.ContainsFunc(f.payload, func(column int) bool {
		v := old[column]
		return v.Valid && (c.Partial == decode.KeyIfNull || (v != c.Defaults[column] && (v.N != 0 || !slices.Contains(fillers, v.S))))
	})
}

// retractOld adds what takes back a change's old row, which may be missing or only a key.
func (f *feed) retractOld(c *decode.Change, old []value.Value, keyOnly bool) error {
	f.before.Kind = value.UpdateBefore
	f.before.Origin = f.after.Origin
	f.before.Millis = f.after.Millis
	f.before.KeyOnly = old == nil || keyOnly
	if c.Kind == value.Delete {
		f.before.Kind = value.Delete
	}
	switch {
	case !f.before.KeyOnly:
		return f.retract(old, c.Unchanged)
	case f.needsOld != "" && keyOnly:
		return fmt.Errorf("the old row has only its key, and the aggregate of %s must take back its old value; %s, "+
			"or if the row really was empty, set the format's 'before-image' = 'full'", f.needsOld, beforeImageHint)
	case f.needsOld != "":
		return fmt.Errorf("the update has no old row, and the aggregate of %s must take back its old value; %s", f.needsOld, beforeImageHint)
	case keyOnly && !f.keyedBySource:
		return fmt.Errorf("the old row has only the source's key, which does not give the key of %s; %s", f.Table.Name, beforeImageHint)
	case keyOnly:
		f.env.Row = old
	}
	if f.filtersByKey && f.Filter != nil && !f.Filter.Eval(&f.env).True() {
		return f.takeError()
	}
	return f.retractStored(c.KeyOnly || !keyOnly)
}

func (f *feed) keepsKey() bool {
	return f.hasAfter && !slices.ContainsFunc(f.key, func(column int) bool { return f.before.Values[column] != f.after.Values[column] })
}

// retract adds the -U of an update, unless the table has no use for it and the +U reaches the same key.
func (f *feed) retract(old []value.Value, unchanged bool) error {
	passes, err := f.project(&f.before, old, unchanged)
	if !passes || err != nil {
		return err
	}
	f.before.Paired = f.keepsKey()
	if f.before.Paired && !f.Table.Rules.NeedsBefore() {
		return nil
	}
	return f.addBefore()
}

// retractStored takes back whatever this feed has stored under the key of the current row. If that row may never have
// reached the table, a key that cannot be computed shows that it has not.
func (f *feed) retractStored(mayBeUnknown bool) error {
	for _, o := range f.Outputs {
		f.before.Values[o.Column] = value.Cleared
		if slices.Contains(f.key, o.Column) || slices.Contains(f.stamps, o.Column) {
			f.before.Values[o.Column] = o.Eval(&f.env)
		}
	}
	err := f.takeError()
	if err == nil && slices.ContainsFunc(f.key, func(column int) bool { return !f.before.Values[column].Valid }) {
		err = errors.New("the old row lacks the table's key; " + beforeImageHint)
	}
	if err != nil && mayBeUnknown {
		return nil
	} else if err != nil {
		return err
	}
	f.before.Paired = f.keepsKey()
	f.before.Unchanged = false
	if f.before.Paired && !f.takesBack {
		return nil
	}
	return f.addBefore()
}

// addBefore sees to it that the -U of an update spares the values that its +U leaves unchanged.
func (f *feed) addBefore() error {
	if !f.before.Unchanged && (!f.before.Paired || !f.after.Unchanged) {
		return f.add(&f.before)
	}
	for _, o := range f.Outputs {
		_, needsValue := f.Table.Rules.TakesBack(o.Column)
		switch old := &f.before.Values[o.Column]; {
		case f.before.Paired && f.after.Values[o.Column] == value.Unchanged:
			*old = value.Unchanged
		case *old == value.Unchanged && needsValue:
			return fmt.Errorf("the old row lacks the value that the aggregate of %s must take back; %s", f.Table.Schema.Fields[o.Column].Name, beforeImageHint)
		case *old == value.Unchanged:
			*old = value.Value{}
		}
	}
	// The first of the two finds out whether there is a stored value.
	f.before.Unchanged = f.before.Paired && f.after.Unchanged
	if f.before.Unchanged {
		f.after.Unchanged = false
	}
	return f.add(&f.before)
}
