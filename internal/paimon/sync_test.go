package paimon

import (
	"strings"
	"testing"

	"merger/internal/value"
)

func TestACommitSyncsEveryFolderOnThePathsOfItsNewFiles(t *testing.T) {
	table := tablePartitionedByRegion(t, t.TempDir())
	north := &Bucket{ID: table.NewRouter().Route([]value.Value{value.Text("north")})}
	files := []*DataFile{{}}
	for _, c := range []struct {
		name   string
		change BucketChange
		want   string
	}{
		{"a removal", BucketChange{Base: north, Removed: files}, ". manifest"},
		{"a data file", BucketChange{Base: north, Added: files}, ". manifest region=north region=north/bucket-0"},
		{"a changelog", BucketChange{Base: north, Changelog: files}, ". manifest region=north region=north/bucket-0"},
		{"deletion vectors", BucketChange{Base: north, DeletionVectorFile: &IndexFile{}}, ". index manifest"},
		{"an index", BucketChange{Base: north, Indexes: []*IndexFile{{}}}, ". index manifest"},
	} {
		folders, err := table.foldersWrittenBy([]*BucketChange{&c.change})
		if got := strings.Join(folders, " "); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v, want %s", c.name, got, err, c.want)
		}
	}
}
