package fold

import (
	"errors"
	"math"
	"slices"
	"testing"

	"merger/internal/value"
)

// gives is the revocable add of the record at an offset.
func gives(offset, amount, peak int64) value.Event {
	event := adds(offset, amount)
	event.Values[2] = value.Int(peak)
	event.Lineage = value.Lineage{Role: value.Revocable, Generation: 1, AddOrigin: event.Origin}
	return event
}

// retracts is the event by which the record at an offset takes an add back.
func retracts(offset int64, add value.Event) value.Event {
	add.Kind = value.Delete
	add.Origin.Offset = offset
	return add
}

// fixedInputs has the same remaining adds for every key.
type fixedInputs struct {
	adds     []value.Event
	err      error
	isClosed bool
}

func (f *fixedInputs) Each(_ []value.Value, _ func(int) bool, visit func(*value.Event) error) error {
	for i := range f.adds {
		if err := visit(&f.adds[i]); err != nil {
			return err
		}
	}
	return f.err
}

func (f *fixedInputs) Close() error {
	f.isClosed = true
	return nil
}

func TestAMaximumIsRestatedFromTheInputs(t *testing.T) {
	lower := gives(0, 1, 5)
	higher := gives(1, 10, 9)
	inputs := &fixedInputs{adds: []value.Event{lower}}
	folder := Folders(newRules(t), Tolerance{})()
	folder.NewInputs = func() Inputs { return inputs }
	row, err := foldWith(folder, []value.Event{lower, higher, retracts(2, higher)})
	if err != nil || row.Values[1].N != 1 || row.Values[2].N != 5 {
		t.Errorf("got %v and the error %v, want the total 1 and the peak 5", row.Values, err)
	}
	if err := folder.Close(); err != nil || !inputs.isClosed {
		t.Errorf("the inputs are not closed: %v", err)
	}
}

func TestAFailureToReadTheInputsRejectsNoRecord(t *testing.T) {
	inputs := &fixedInputs{err: errors.New("the disk is gone")}
	folder := Folders(newRules(t), Tolerance{Covers: coversAll, RejectionsMax: 9})()
	folder.NewInputs = func() Inputs { return inputs }
	_, err := foldWith(folder, []value.Event{gives(0, 1, 1), retracts(1, gives(0, 1, 1))})
	if _, blamesRecord := errors.AsType[*EventError](err); !errors.Is(err, inputs.err) || blamesRecord {
		t.Errorf("got %v", err)
	}
}

func TestRevocableEventsFollowTheOthers(t *testing.T) {
	erase := adds(1, 0)
	erase.Kind = value.Erase
	total, _, err := foldKey(t, Tolerance{}, []value.Event{gives(0, 1, 1), erase, gives(2, 10, 1)})
	if err != nil || total != 11 {
		t.Errorf("got the total %d and the error %v", total, err)
	}
}

func TestABadRecordWithRevocableEventsMustBeRedone(t *testing.T) {
	const tooMuch = math.MaxInt32
	for _, c := range []struct {
		name       string
		events     []value.Event
		wantRedone []int64
	}{
		{"all are found", []value.Event{gives(0, 1, 1), gives(1, tooMuch, 1), gives(2, tooMuch, 1)}, []int64{1, 2}},
		{"each is listed once", []value.Event{gives(0, 1, 1), gives(1, tooMuch, 1), gives(1, tooMuch, 1)}, []int64{1}},
		{"its plain half is bad", []value.Event{fails(0), gives(0, 1, 1)}, []int64{0}},
		{"another record is bad", []value.Event{gives(0, 1, 1), fails(1)}, nil},
	} {
		folder := Folders(newRules(t), Tolerance{Covers: coversAll, RejectionsMax: 9})()
		_, err := foldWith(folder, c.events)
		var redone []int64
		for _, rejection := range folder.Rejected {
			if rejection.MustRedo && rejection.Events == nil {
				redone = append(redone, rejection.Origin.Offset)
			}
		}
		if err != nil || len(folder.Rejected) == 0 || !slices.Equal(redone, c.wantRedone) {
			t.Errorf("%s: got the rejections %v and the error %v", c.name, folder.Rejected, err)
		}
	}
}

func TestAnErrorInRestatingBelongsToTheRetraction(t *testing.T) {
	refusesNullPeak := func(row []value.Value) error {
		if !row[2].Valid {
			return errors.New("no peak")
		}
		return nil
	}
	rules := newRules(t).WithRowCheck(func() func([]value.Value) error { return refusesNullPeak })
	folder := Folders(rules, Tolerance{})()
	folder.NewInputs = func() Inputs { return &fixedInputs{} }
	withoutPeak := gives(2, 1, 0)
	withoutPeak.Values[2] = value.Value{}
	_, err := foldWith(folder, []value.Event{gives(0, 1, 1), retracts(1, gives(0, 1, 1)), withoutPeak})
	failure, is := errors.AsType[*EventError](err)
	if !is || failure.Origin.Offset != 1 || err.Error() != `key {"id":1}: no peak` {
		t.Errorf("got %v, want an EventError at offset 1", err)
	}
}
