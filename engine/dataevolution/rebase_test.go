package dataevolution

import (
	"fmt"
	"testing"

	"merger/internal/paimon"
)

func TestRebase(t *testing.T) {
	const setB = "mine ids=0-9 columns=b"
	const refused = "no rebase"
	combined := bucketOf("compacted ids=0-19 version=2 bytes=50", "untouched ids=20-29 version=2")
	cases := []struct {
		name     string
		mine     []string
		newest   *paimon.Bucket
		settings []string
		// want lists the files that are kept, and then each rewrite's pieces with their files, newest first.
		want string
	}{
		{
			name: "the change's values cover the stored values where the change has any",
			mine: []string{setB}, newest: combined,
			want: "keep []; rewrite [0-9: mine compacted, 10-19: compacted]",
		},
		{
			name: "files that still fit, and new rows, are kept",
			mine: []string{setB, "fits ids=20-29 columns=b", "inserted rows=5"}, newest: combined,
			want: "keep [fits inserted]; rewrite [0-9: mine compacted, 10-19: compacted]",
		},
		{
			name: "two files for one new row range make one rewrite",
			mine: []string{setB, "mine2 ids=10-19 columns=b"}, newest: combined,
			want: "keep []; rewrite [0-9: mine compacted, 10-19: mine2 compacted]",
		},
		{
			name: "a row range that was split needs a rewrite for each part",
			mine: []string{setB}, newest: bucketOf("low ids=0-3 version=1", "high ids=4-9 version=1"),
			want: "keep []; rewrite [0-3: mine low] [4-9: mine high]",
		},
		{
			name: "some of the rows are gone",
			mine: []string{setB}, newest: bucketOf("rest ids=5-19 version=2"),
			want: refused,
		},
		{
			name: "a dedicated file no longer fits",
			mine: []string{"mine.blob ids=15-24 columns=photo"}, newest: combined,
			want: refused,
		},
		{
			name: "the table has deletion vectors",
			mine: []string{setB}, newest: combined, settings: []string{"deletion-vectors.enabled=true"},
			want: refused,
		},
		{
			name: "the row ranges are too large",
			mine: []string{setB}, newest: combined,
			settings: []string{"data-evolution.row-id-conflict-rewrite.max-size=49 b"},
			want:     refused,
		},
		{
			name: "rebases are turned off",
			mine: []string{setB}, newest: combined,
			settings: []string{"data-evolution.row-id-conflict-rewrite.max-size=0 B"},
			want:     refused,
		},
	}
	for _, c := range cases {
		change := &TableChange{Added: inBucket(c.mine...)}
		kept, rewrites, ok := optionsOf(t, c.settings...).Rebase(change, oneBucket{c.newest}, testSchemas)
		got := refused
		if ok {
			keptNames := join(kept, " ", func(file paimon.BucketFile) string { return file.Name })
			pieces := join(rewrites, " ", func(rewrite Rewrite) string {
				return "[" + join(rewrite.Pieces, ", ", formatRowRange) + "]"
			})
			got = fmt.Sprintf("keep [%s]; rewrite %s", keptNames, pieces)
		}
		expect(t, c.name, got, c.want)
	}
}

func TestCombiningChanges(t *testing.T) {
	base := Base{Snapshot: 3, RowID: 20}
	first := &TableChange{Base: base, Added: inBucket("first ids=0-9 columns=b"), Reads: []int{columnA}}
	cases := []struct {
		name   string
		second TableChange
		wantOK bool
	}{
		{"another row range", TableChange{Base: base, Added: inBucket("second ids=10-19 columns=b")}, true},
		{"a column that was read", TableChange{Base: base, Added: inBucket("second ids=0-9 columns=a")}, true},
		{"the same column and rows", TableChange{Base: base, Added: inBucket("second ids=0-9 columns=b")}, false},
		{"another snapshot", TableChange{Base: Base{Snapshot: 4, RowID: 20}}, false},
		{"after an orphan removal", TableChange{Base: Base{Snapshot: 3, RowID: 20, OrphanRemovals: 1}}, false},
	}
	for _, c := range cases {
		combined, err := CombineChanges([]*TableChange{first, &c.second}, testSchemas)
		if (err == nil) != c.wantOK || (c.wantOK && len(combined.Added) != 2) {
			t.Errorf("%s: got %+v and the error %v", c.name, combined, err)
		}
	}
}
