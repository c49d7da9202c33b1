package dataevolution

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon"
)

// In these tests a writer sees the files f1 and f2, and prepares a change. Other writers may commit before it does. The
// writer's own snapshot then has the id 7, and the table's next row id is 100.
const (
	f1 = "f1 ids=0-9 version=1"
	f2 = "f2 ids=10-19 version=2"
)

func resolve(options *Options, change TableChange, newest *paimon.Bucket, since ...string) (*Outcome, error) {
	change.Base = Base{Snapshot: 3, RowID: 20}
	r := &resolution{options: options, schemas: testSchemas, change: &change, state: oneBucket{newest}, snapshotID: 7}
	r.outcome.NextRowID = 100
	if !change.NeedsHistory() {
		since = nil
	}
	return r.resolve(inBucket(since...))
}

// changesOf returns typical changes by name, as the writer prepares them.
func changesOf(t *testing.T) map[string]TableChange {
	seen := rowRangesOf(t, bucketOf(f1, f2))
	deleteInF1 := []DeletionVector{{RowRange: seen[0], Rows: roaring.BitmapOf(3)}}
	setB := inBucket("mine ids=0-9 columns=b")
	return map[string]TableChange{
		"insert":           {Added: inBucket("mine rows=5")},
		"set b = c":        {Added: setB, Reads: []int{columnC}},
		"set address.zip":  {Added: inBucket("mine ids=0-9 columns=address.zip")},
		"delete where c":   {DeletionVectors: deleteInF1, Reads: []int{columnC}},
		"merge on a":       {Added: inBucket("mine rows=5"), ReadsAnywhere: []int{columnA}, InsertsAbsent: true},
		"patch":            {Added: setB, Exclusive: true},
		"compact f1":       {Purpose: Compaction, Replaced: seen[:1], Added: inBucket("mine ids=0-9 version=1")},
		"compact both":     {Purpose: Compaction, Replaced: seen, Added: inBucket("mine ids=0-19 version=2")},
		"materialise f1":   {Purpose: Materialisation, Replaced: seen[:1], Added: inBucket("mine rows=9")},
		"index":            {Indexes: []*paimon.IndexFile{globalIndex("mine", "2-14")}},
		"index beyond end": {Indexes: []*paimon.IndexFile{globalIndex("mine", "2-20")}},
		"truncate":         {Purpose: Overwrite, Drops: func(paimon.BucketID) bool { return true }},
	}
}

// otherCommit is what another writer has done meanwhile.
type otherCommit struct {
	newest *paimon.Bucket
	// since lists the files that the other writer has added or removed, unless it has compacted.
	since []string
}

func added(description string) otherCommit {
	return otherCommit{bucketOf(f1, f2, description), []string{description}}
}

var otherCommits = map[string]otherCommit{
	"nothing":           {newest: bucketOf(f1, f2)},
	"insert":            added("other ids=20-29 version=3"),
	"set a in f2":       added("other ids=10-19 version=3 columns=a"),
	"set a in f1":       added("other ids=0-9 version=3 columns=a"),
	"set b in f1":       added("other ids=0-9 version=3 columns=b"),
	"set b in f2":       added("other ids=10-19 version=3 columns=b"),
	"set c in f1":       added("other ids=0-9 version=3 columns=c"),
	"set c in f2":       added("other ids=10-19 version=3 columns=c"),
	"set address":       added("other ids=0-9 version=3 columns=address"),
	"set address.city":  added("other ids=0-9 version=3 columns=address.city"),
	"delete in f1":      {newest: withDeletedRows(bucketOf(f1, f2), "f1", 1)},
	"delete in f2":      {newest: withDeletedRows(bucketOf(f1, f2), "f2", 1)},
	"compact both":      {newest: bucketOf("other ids=0-19 version=2")},
	"compact f1":        {newest: bucketOf("other ids=0-9 version=1", f2)},
	"renumber":          {newest: bucketOf("f1 ids=50-59 version=1", "f2 ids=60-69 version=2")},
	"index overlapping": {newest: withIndexes(bucketOf(f1, f2), globalIndex("other", "10-19"))},
	"index elsewhere":   {newest: withIndexes(bucketOf(f1, f2), globalIndex("other", "15-19"))},
}

func TestConflicts(t *testing.T) {
	const none Rule = ""
	cases := []struct {
		mine, other string
		want        Rule
	}{
		{"insert", "insert", none},
		{"insert", "renumber", none},

		{"set b = c", "insert", none},
		{"set b = c", "set a in f1", none},
		{"set b = c", "set b in f2", none},
		{"set b = c", "set c in f2", none},
		{"set b = c", "delete in f1", none},
		{"set b = c", "compact f1", none},
		{"set b = c", "set b in f1", ColumnWritten},
		{"set b = c", "set c in f1", ColumnRead},
		{"set b = c", "compact both", RangeGone},
		{"set b = c", "renumber", RangeGone},
		{"set address.zip", "set address.city", none},
		{"set address.zip", "set address", ColumnWritten},

		{"delete where c", "set b in f1", none},
		{"delete where c", "delete in f2", none},
		{"delete where c", "set c in f1", ColumnRead},
		{"delete where c", "delete in f1", FilesGone},
		{"delete where c", "compact f1", FilesGone},
		{"delete where c", "renumber", Renumbered},

		{"merge on a", "set b in f2", none},
		{"merge on a", "set a in f2", ColumnRead},
		{"merge on a", "insert", ColumnRead},
		{"patch", "compact f1", none},
		{"patch", "set a in f2", ColumnRead},

		{"compact f1", "set b in f1", none},
		{"compact both", "insert", none},
		{"compact both", "set b in f1", RangesOverlap},
		{"compact both", "delete in f2", FilesGone},
		{"compact both", "compact f1", FilesGone},
		{"compact both", "renumber", Renumbered},
		{"materialise f1", "set b in f2", none},
		{"materialise f1", "set b in f1", RangeWritten},

		{"index", "compact both", none},
		{"index", "index elsewhere", none},
		{"index", "index overlapping", IndexUncovered},
		{"index", "renumber", IndexUncovered},
		{"index beyond end", "nothing", IndexUncovered},
	}
	for _, c := range cases {
		other := otherCommits[c.other]
		_, err := resolve(optionsOf(t), changesOf(t)[c.mine], other.newest, other.since...)
		got := none
		if conflict, isConflict := errors.AsType[*Conflict](err); isConflict {
			got = conflict.Rule
		}
		if got != c.want || (got == none && err != nil) {
			t.Errorf("%q after another writer's %q: got the error %v, want the rule %q", c.mine, c.other, err, c.want)
		}
	}
}

func TestWhatAChangeLeaves(t *testing.T) {
	cases := []struct{ mine, other, want string }{
		{"insert", "nothing", "APPEND, next id 105; 0-9: f1; 10-19: f2; 100-104: mine"},
		{"set b = c", "set a in f1", "APPEND, next id 100; 0-9: mine other f1; 10-19: f2"},
		{"delete where c", "nothing", "OVERWRITE, next id 100; 0-9: f1; 10-19: f2"},
		{"compact both", "nothing", "COMPACT, next id 100; 0-19: mine"},
		// The update stays newer than the compaction's file, although the compaction is committed later.
		{"compact f1", "set b in f1", "COMPACT, next id 100; 0-9: other mine; 10-19: f2"},
		{"materialise f1", "nothing", "COMPACT, next id 109; 10-19: f2; 100-108: mine"},
		{"truncate", "insert", "OVERWRITE, next id 100; "},
	}
	for _, c := range cases {
		other := otherCommits[c.other]
		change := changesOf(t)[c.mine]
		outcome, err := resolve(optionsOf(t), change, other.newest, other.since...)
		if err != nil {
			t.Fatal(err)
		}
		rowRanges := join(rowRangesOf(t, outcome.Buckets[0].Apply()), "; ", formatRowRange)
		expect(t, c.mine, fmt.Sprintf("%s, next id %d; %s", outcome.Kind, outcome.NextRowID, rowRanges), c.want)
	}
}

func TestResolveLeavesTheChangeReadyForAnotherAttempt(t *testing.T) {
	change := changesOf(t)["insert"]
	if _, err := resolve(optionsOf(t), change, bucketOf(f1, f2)); err != nil {
		t.Fatal(err)
	}
	if file := change.Added[0]; file.FirstRowID != nil || file.MaxSequence != 0 {
		t.Errorf("the change's file has been given ids or a version: %+v", file.DataFile)
	}
}

func TestADeletionVectorIsStoredUnderTheAnchor(t *testing.T) {
	outcome, err := resolve(optionsOf(t), changesOf(t)["delete where c"], otherCommits["set b in f1"].newest)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the deletion vectors", fmt.Sprint(outcome.Buckets[0].ChangedDeletionVectors), "map[f1:{3}]")
}

func TestWhatAChangeDoesToGlobalIndexes(t *testing.T) {
	changes := changesOf(t)
	changes["set a"] = TableChange{Added: inBucket("mine ids=0-9 columns=a")}
	cases := []struct{ mine, action, want string }{
		{"set a", refuseUpdate, "the column a has a btree index, which an update would leave stale"},
		{"set a", dropIndex, ""},
		{"set a", keepIndex, "on-a:15-19"},
		{"set b = c", refuseUpdate, "on-a:15-19"},
		{"compact both", refuseUpdate, "on-a:15-19"},
		{"materialise f1", refuseUpdate, ""},
		{"index", refuseUpdate, "on-a:15-19 mine:2-14"},
	}
	for _, c := range cases {
		options := optionsOf(t, "global-index.column-update-action="+c.action)
		outcome, err := resolve(options, changes[c.mine], withIndexes(bucketOf(f1, f2), globalIndex("on-a", "15-19")))
		var got string
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		} else {
			got = formatIndexes(outcome.Buckets[0].Indexes)
		}
		expect(t, c.mine+" under "+c.action, got, c.want)
	}
}
