package fold

import (
	"errors"
	"slices"
	"testing"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/value"
	"merger/schema"
)

// The table sums the column "total", and keeps the maximum of the column "peak". A maximum cannot be retracted, so a
// delete with a peak is an event that cannot be merged.
var definition = &schema.Table{
	Fields: schema.Fields{
		{ID: 1, Name: "id", Type: schema.Type{Kind: schema.Int, NotNull: true}},
		{ID: 2, Name: "total", Type: schema.Type{Kind: schema.Int}},
		{ID: 3, Name: "peak", Type: schema.Type{Kind: schema.Int}},
	},
	PrimaryKey: []string{"id"},
	Options: map[string]string{
		"merge-engine":                    "aggregation",
		"fields.total.aggregate-function": "sum",
		"fields.peak.aggregate-function":  "max",
	},
}

// adds is an event of the record at an offset, which adds to the total.
func adds(offset, amount int64) value.Event {
	return value.Event{
		Values: []value.Value{value.Int(1), value.Int(amount), {}},
		Given:  []int32{0, 1, 2},
		Origin: value.Origin{Offset: offset},
	}
}

// fails is an event of the record at an offset, which cannot be merged.
func fails(offset int64) value.Event {
	event := adds(offset, 0)
	event.Kind = value.Delete
	event.Values[2] = value.Int(1)
	return event
}

func newRules(t *testing.T) *partialupdate.Rules {
	rules, err := partialupdate.New(definition)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// foldWith folds events into a key that has no row yet.
func foldWith(folder *Folder, events []value.Event) (value.Row, error) {
	var batch lsm.Batch
	for i := range events {
		batch.Add(value.BucketID{}, []byte("key"), &events[i])
	}
	var buffer lsm.Buffer
	defer buffer.Release()
	buffer.Add(&batch)
	sorted := buffer.Sorted(value.BucketID{}, len(definition.Fields))
	sorted.NextKey()

	row := value.Row{Values: make([]value.Value, len(definition.Fields))}
	_, err := folder.Fold(&row, false, sorted, func() error { return nil })
	return row, err
}

// foldKey is foldWith for a new Folder.
func foldKey(t *testing.T, tolerance Tolerance, events []value.Event) (total int64, rejected []int64, err error) {
	folder := Folders(newRules(t), tolerance)()
	row, err := foldWith(folder, events)
	for _, rejection := range folder.Rejected {
		rejected = append(rejected, rejection.Origin.Offset)
	}
	return row.Values[1].N, rejected, err
}

func coversAll(value.Origin) bool { return true }

func TestBadRecordsAreSetAside(t *testing.T) {
	for _, c := range []struct {
		name         string
		events       []value.Event
		wantTotal    int64
		wantRejected []int64
	}{
		{"no bad record", []value.Event{adds(0, 1), adds(1, 10)}, 11, nil},
		{"the records around a bad one count once", []value.Event{adds(0, 1), fails(1), adds(2, 10)}, 11, []int64{1}},
		{"the good half of a bad record is undone", []value.Event{adds(0, 1), adds(1, 100), fails(1)}, 1, []int64{1}},
		{"two bad records", []value.Event{fails(0), adds(1, 1), fails(2)}, 1, []int64{0, 2}},
	} {
		total, rejected, err := foldKey(t, Tolerance{Covers: coversAll, RejectionsMax: 2}, c.events)
		if err != nil || total != c.wantTotal || !slices.Equal(rejected, c.wantRejected) {
			t.Errorf("%s: got the total %d, the rejected offsets %v and the error %v", c.name, total, rejected, err)
		}
	}
}

func TestABadRecordThatIsNotCoveredFailsTheFold(t *testing.T) {
	onlyOffsetOne := Tolerance{Covers: func(origin value.Origin) bool { return origin.Offset == 1 }, RejectionsMax: 2}
	for wantOffset, tolerance := range map[int64]Tolerance{1: {}, 2: onlyOffsetOne} {
		_, _, err := foldKey(t, tolerance, []value.Event{adds(0, 1), fails(1), fails(2)})
		if failure, is := errors.AsType[*EventError](err); !is || failure.Origin.Offset != wantOffset {
			t.Errorf("got %v, want an EventError at offset %d", err, wantOffset)
		}
	}
}

func TestRejectionsAreBounded(t *testing.T) {
	_, _, err := foldKey(t, Tolerance{Covers: coversAll, RejectionsMax: 1}, []value.Event{fails(0), fails(1)})
	if !errors.Is(err, ErrTooManyRejections) {
		t.Errorf("got %v", err)
	}
}
