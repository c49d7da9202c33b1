package dataevolution

import (
	"fmt"
	"testing"

	"merger/internal/paimon"
)

func formatRowRange(rowRange *RowRange) string {
	text := formatRange(rowRange.Range) + ": " + fileNames(rowRange.Files)
	if len(rowRange.Dedicated) > 0 {
		text += " + " + fileNames(rowRange.Dedicated)
	}
	if rowRange.DeletedRows > 0 {
		text += fmt.Sprintf(" (%d deleted)", rowRange.DeletedRows)
	}
	return text
}

func TestFilesFormRowRanges(t *testing.T) {
	cases := []struct {
		name   string
		bucket *paimon.Bucket
		want   string
	}{
		{
			"row ranges are in the order of their ids, which may have gaps",
			bucketOf("late ids=20-29 version=1", "early ids=0-9 version=2"),
			"0-9: early; 20-29: late",
		},
		{
			"files with the same ids form one row range, newest first",
			bucketOf("inserted ids=0-9 version=1", "newest ids=0-9 version=3", "updated ids=0-9 version=2"),
			"0-9: newest updated inserted",
		},
		{
			"dedicated files may cover a part of their row range",
			bucketOf("y.blob ids=4-9 version=1", "x.blob ids=0-3 version=1", "normal ids=0-9 version=1"),
			"0-9: normal + x.blob y.blob",
		},
		{
			"the deletion vector is that of the oldest file",
			withDeletedRows(bucketOf("inserted ids=0-9 version=1", "updated ids=0-9 version=2"), "inserted", 3),
			"0-9: updated inserted (3 deleted)",
		},
		{
			"in a plain append table, each file is a row range, oldest first",
			bucketOf("second rows=5 version=2", "first rows=5 version=1"),
			"0-4: first; 0-4: second",
		},
	}
	for _, c := range cases {
		expect(t, c.name, join(rowRangesOf(t, c.bucket), "; ", formatRowRange), c.want)
	}
}

// A writer must refuse exactly the files that would keep a reader from forming row ranges.
func TestWhichFilesFitTheRowRanges(t *testing.T) {
	fits := map[string]bool{
		"new ids=0-5":                true,
		"new ids=2-4":                false,
		"new ids=4-7":                false,
		"new ids=0-9":                false,
		"new.blob ids=0-5":           true,
		"new.blob ids=2-4":           true,
		"new.blob ids=4-7":           false,
		"new.vector.parquet ids=0-9": false,
	}
	for description, want := range fits {
		bucket := bucketOf("second ids=6-9", "first ids=0-5")
		layout, err := newLayoutCache(oneBucket{bucket}.Bucket).get(bucket.ID)
		if err != nil || layout.fits(file(description)) != want {
			t.Errorf("a commit of %s: want %t, error %v", description, want, err)
		}
		bucket.Files = append(bucket.Files, file(description))
		if _, err := RowRanges(bucket); (err == nil) != want {
			t.Errorf("a read of %s gives the error %v", description, err)
		}
	}
}

func TestSubtractingRanges(t *testing.T) {
	others := []Range{parseRange("0-11"), parseRange("14-15"), parseRange("30-39")}
	expect(t, "10-19 without others", join(parseRange("10-19").subtract(others), " ", formatRange), "12-13 16-19")
}

func TestShardsHaveAboutEquallyManyRows(t *testing.T) {
	rowRanges := rowRangesOf(t, bucketOf("f1 ids=0-59", "f2 ids=60-69", "f3 ids=70-79", "f4 ids=80-119"))
	expect(t, "the first of two", fileNames(Task(Shard(rowRanges, 0, 2)).normalFiles()), "f1")
	expect(t, "the second of two", fileNames(Task(Shard(rowRanges, 1, 2)).normalFiles()), "f2 f3 f4")
	expect(t, "a shard without a row range", fileNames(Task(Shard(rowRanges, 0, 12)).normalFiles()), "")
}

func TestEachSeriesOfFilesIsNumberedByItself(t *testing.T) {
	files := bucketOf(
		"normal rows=10",
		"a1.blob rows=4 columns=a", "b1.blob rows=10 columns=b", "a2.blob rows=6 columns=a",
		"e1.vector.parquet rows=7", "e2.vector.parquet rows=3",
	).Files
	AssignRowIDs(files, 100)
	got := join(files, " ", func(file *paimon.DataFile) string { return formatRange(RangeOf(file)) })
	expect(t, "the ids", got, "100-109 100-103 100-109 104-109 100-106 107-109")
}
