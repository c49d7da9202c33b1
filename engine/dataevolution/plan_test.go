package dataevolution

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"merger/internal/paimon"
)

// In these tests the target file size is 100 bytes.

const (
	threeFilesMin = "compaction.min.file-num=3"
	plainTable    = dataEvolutionKey + "=false"
	splitLarge    = "data-evolution.compaction.split-large-files=true"
)

// bucketOfSizes returns consecutive row ranges of 10 rows each, whose files are named after their sizes.
func bucketOfSizes(sizes ...int) *paimon.Bucket {
	var descriptions []string
	for i, size := range sizes {
		descriptions = append(descriptions, fmt.Sprintf("%d ids=%d-%d version=1 bytes=%d", size, 10*i, 10*i+9, size))
	}
	return bucketOf(descriptions...)
}

func formatTasks(tasks []Task) string {
	return join(tasks, " ", func(task Task) string { return "[" + fileNames(task.normalFiles()) + "]" })
}

func TestPlanCompaction(t *testing.T) {
	cases := []struct {
		name     string
		bucket   *paimon.Bucket
		settings []string
		full     bool
		want     string
	}{
		{name: "enough small files", bucket: bucketOfSizes(1, 2, 3), want: "[1 2 3]"},
		{name: "too few files", bucket: bucketOfSizes(1, 2), full: true, want: ""},
		{
			name:   "a task ends once it exceeds the target size",
			bucket: bucketOfSizes(40, 41, 42, 1, 2, 3), want: "[40 41 42] [1 2 3]",
		},
		{name: "a large file parts its neighbours", bucket: bucketOfSizes(1, 2, 150, 3, 4, 5), want: "[3 4 5]"},
		{
			name:   "each file counts for at least the cost of opening it",
			bucket: bucketOfSizes(1, 2, 3, 4, 5, 6), settings: []string{"source.split.open-file-cost=40"},
			want: "[1 2 3] [4 5 6]",
		},
		{
			name:   "the column files of one row range count",
			bucket: bucketOf("f1 ids=0-9 version=1", "u2 ids=0-9 version=2", "u3 ids=0-9 version=3"),
			want:   "[u3 u2 f1]",
		},
		{name: "a gap in the ids", bucket: bucketOf("f1 ids=0-9", "f2 ids=10-19", "f3 ids=21-29"), want: ""},
		{name: "a file to split", bucket: bucketOfSizes(150, 250), settings: []string{splitLarge}, want: "[250]"},
		{
			name:   "a full compaction of a plain table takes few files",
			bucket: bucketOf("f1 rows=5", "f2 rows=5"), settings: []string{plainTable}, full: true, want: "[f1 f2]",
		},
		{
			name:   "a full compaction of a plain table takes one file that has deleted rows",
			bucket: withDeletedRows(bucketOf("f1 rows=5"), "f1", 1), settings: []string{plainTable}, full: true,
			want: "[f1]",
		},
		{
			name:   "a full compaction of a plain table leaves one clean file",
			bucket: bucketOf("f1 rows=5"), settings: []string{plainTable}, full: true, want: "",
		},
	}
	for _, c := range cases {
		options := optionsOf(t, append(c.settings, threeFilesMin)...)
		expect(t, c.name, formatTasks(options.PlanCompaction(rowRangesOf(t, c.bucket), c.full)), c.want)
	}
}

func TestALargeFileIsSplitButNotInsideADedicatedFile(t *testing.T) {
	const large = "large ids=0-99 bytes=400"
	outputs := func(options *Options, files ...string) string {
		return join(options.OutputRanges(rowRangesOf(t, bucketOf(files...))), " ", formatRange)
	}
	expect(t, "by default", outputs(optionsOf(t), large), "0-99")
	expect(t, "split", outputs(optionsOf(t, splitLarge), large), "0-24 25-49 50-74 75-99")
	expect(t, "with a blob file", outputs(optionsOf(t, splitLarge), large, "x.blob ids=20-59"), "0-59 60-84 85-99")
}

func TestAJobCompactsOnlyRowRangesOfSimilarSize(t *testing.T) {
	plan := func(sizes ...int) string {
		return formatTasks(optionsOf(t, threeFilesMin).PlanJobCompaction(rowRangesOf(t, bucketOfSizes(sizes...))))
	}
	expect(t, "after a much larger file", plan(50, 3, 4, 5), "[3 4 5]")
	expect(t, "after a file of up to twice their size", plan(24, 3, 4, 5), "[24 3 4 5]")
	expect(t, "too few", plan(50, 4, 5), "")
	expect(t, "more than fit in one file", plan(30, 31, 32, 33), "[31 32 33]")
}

func TestMaterialisationTakesDeletedRowsAndTheirSmallNeighbours(t *testing.T) {
	bucket := withDeletedRows(bucketOfSizes(1, 150, 2, 3, 160, 4), "3", 5)
	expect(t, "the tasks", formatTasks(optionsOf(t).PlanMaterialisation(rowRangesOf(t, bucket))), "[2 3]")
}

func TestBlobFilesAreCombinedUpToTheTargetSize(t *testing.T) {
	task := Task(rowRangesOf(t, bucketOf(
		"normal ids=0-49 version=1",
		"small1.blob ids=0-9 version=1 columns=photo bytes=10",
		"small2.blob ids=10-19 version=1 columns=photo bytes=10",
		"large.blob ids=20-29 version=1 columns=photo bytes=500",
		"updated.blob ids=30-49 version=1 columns=photo bytes=500",
		"update.blob ids=35-39 version=2 columns=photo bytes=10",
	)))
	outputs := optionsOf(t).PlanBlobs(task, task.ids(), testSchemas, columnPhoto)
	got := join(outputs, "; ", func(output *RowRange) string {
		return formatRange(output.Range) + ": " + fileNames(output.Dedicated)
	})
	expect(t, "the new files", got, "0-19: small1.blob small2.blob; 30-49: updated.blob update.blob")
}

func TestSupersededFilesAreRemovedWithoutARewrite(t *testing.T) {
	rowRanges := rowRangesOf(t, bucketOf(
		"anchor ids=0-9 version=1 columns=a,b",
		"superseded ids=0-9 version=2 columns=a",
		"provides-b ids=0-9 version=3 columns=a,b",
		"newest ids=0-9 version=4 columns=a",
		"old.vector.parquet ids=0-4 version=1 columns=embedding",
		"new.vector.parquet ids=0-9 version=2 columns=embedding",
	))
	plan := func(filesMin string, tasks ...Task) string {
		files := optionsOf(t, "compaction.min.file-num="+filesMin).PlanRemoval(rowRanges, tasks, testSchemas)
		return join(files, " ", func(file paimon.BucketFile) string { return file.Name })
	}
	expect(t, "enough files", plan("2"), "old.vector.parquet superseded")
	expect(t, "too few files", plan("3"), "")
	expect(t, "beside a compaction of the row range", plan("3", rowRanges), "old.vector.parquet")
}

func TestPlanIndexes(t *testing.T) {
	rowRanges := rowRangesOf(t, bucketOf(
		"f1 ids=0-9 version=1", "set-b ids=0-9 version=6 columns=b",
		"f2 ids=10-19 version=2", "set-a ids=10-19 version=7 columns=a",
		"f3 ids=20-29 version=3",
		"f4 ids=30-39 version=4",
		"f5 ids=50-59 version=5",
	))
	indexes := []*paimon.IndexFile{globalIndex("fresh", "0-9"), globalIndex("stale", "10-19")}
	options := optionsOf(t, "sorted-index.records-per-range=20")
	stale, tasks := options.PlanIndexes(rowRanges, testSchemas, column("a"), indexes)
	expect(t, "the stale indexes", formatIndexes(stale), "stale:10-19")
	got := join(tasks, " ", func(task IndexTask) string { return formatRange(task.Range) })
	expect(t, "the indexes to build", got, "10-29 30-39 50-59")
}

func TestRenumberingClosesTheGapsOfABucket(t *testing.T) {
	bucket := withIndexes(
		bucketOf("f1 ids=0-9", "f2 ids=10-19", "f3 ids=30-34", "f3.blob ids=32-34", "f4 ids=50-54"),
		globalIndex("within-a-run", "30-34"), globalIndex("across-a-gap", "10-34"),
	)
	renumber := func(bucket *paimon.Bucket, settings ...string) string {
		commit, _, err := optionsOf(t, settings...).Renumber([]*paimon.Bucket{bucket}, 100)
		if commit == nil {
			return fmt.Sprint("no commit, error ", err)
		}
		after := commit.Changes[0].Apply()
		rowRanges := join(rowRangesOf(t, after), "; ", formatRowRange)
		return fmt.Sprintf("%s; %s; next id %d", rowRanges, formatIndexes(after.Indexes), commit.NextRowID)
	}
	expect(t, "all runs", renumber(bucket),
		"100-109: f1; 110-119: f2; 120-124: f3 + f3.blob; 125-129: f4; within-a-run:120-124; next id 130")
	expect(t, "only short runs", renumber(bucket, "data-evolution.reassign.skip-contiguous-row-count=19"),
		"0-9: f1; 10-19: f2; 100-104: f3 + f3.blob; 105-109: f4; within-a-run:100-104; next id 110")
	expect(t, "no gaps", renumber(bucketOfSizes(1, 2, 3)), "no commit, error <nil>")
}

func randomRowRanges(t *testing.T, random *rand.Rand) []*RowRange {
	var descriptions []string
	next := 0
	for range 30 {
		first := next + random.IntN(8)/7 // One row range in eight follows a gap.
		next = first + 1 + random.IntN(20)
		descriptions = append(descriptions, fmt.Sprintf("f ids=%d-%d bytes=%d", first, next-1, 1+random.IntN(100)))
	}
	return rowRangesOf(t, bucketOf(descriptions...))
}

func TestPlansTakeNeighboursOnceAndKeepEveryRow(t *testing.T) {
	planned := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		options := optionsOf(t)
		options.targetFileBytes = 1 + random.Int64N(300)
		options.openFileCostBytes = random.Int64N(20)
		options.compactionFilesMin = 1 + random.IntN(4)
		options.splitRatio = float64(random.IntN(3))
		rowRanges := randomRowRanges(t, random)
		for _, tasks := range [][]Task{options.PlanCompaction(rowRanges, true), options.PlanJobCompaction(rowRanges)} {
			taken := map[*RowRange]bool{}
			for _, task := range tasks {
				planned++
				outputs := options.OutputRanges(task)
				keepsRows := outputs[0].First == task[0].First && outputs[len(outputs)-1].End == task[len(task)-1].End
				changesNothing := len(task) == 1 && len(outputs) == 1
				if len(consecutiveRuns(task)) != 1 || !keepsRows || changesNothing {
					t.Fatalf("seed %d: a task of %d row ranges has the outputs %v", seed, len(task), outputs)
				}
				for _, rowRange := range task {
					if taken[rowRange] {
						t.Fatalf("seed %d: the rows %s are in two tasks", seed, rowRange.Range)
					}
					taken[rowRange] = true
				}
			}
		}
		var sharded []*RowRange
		shards := 1 + random.IntN(40)
		for index := range shards {
			sharded = append(sharded, Shard(rowRanges, index, shards)...)
		}
		if !slices.Equal(sharded, rowRanges) {
			t.Fatalf("seed %d: the shards do not add up to the row ranges", seed)
		}
	}
	if planned < 1000 {
		t.Errorf("only %d tasks were planned", planned)
	}
}

func TestAJobKeepsFilesFewAndRewritesEachRowAFewTimes(t *testing.T) {
	const checkpoints = 2000
	options := optionsOf(t)
	options.targetFileBytes = 1 << 40
	random := rand.New(rand.NewPCG(1, 1))
	bucket := &paimon.Bucket{}
	addFile := func(ids Range) {
		bucket.Files = append(bucket.Files, file(fmt.Sprintf("f ids=%s bytes=%d", formatRange(ids), ids.Len())))
	}
	var insertedRows, rewrittenRows int64
	for range checkpoints {
		rows := 50 + random.Int64N(100)
		addFile(Range{insertedRows, insertedRows + rows})
		insertedRows += rows
		for _, task := range options.PlanJobCompaction(rowRangesOf(t, bucket)) {
			isReplaced := func(file *paimon.DataFile) bool { return slices.Contains(task.normalFiles(), file) }
			bucket.Files = slices.DeleteFunc(bucket.Files, isReplaced)
			addFile(task.ids())
			rewrittenRows += task.Rows()
		}
		if len(bucket.Files) > 20 {
			t.Fatalf("there are %d files", len(bucket.Files))
		}
	}
	if rewrittenRows > 8*insertedRows {
		t.Errorf("each row was rewritten %d times", rewrittenRows/insertedRows)
	}
}
