package dataevolution

import (
	"cmp"
	"slices"

	"merger/internal/paimon"
)

// A row range is some rows with consecutive row ids, and the files that hold their columns. Dedicated files hold BLOB
// or VECTOR columns, and all other files are normal files. A task is neighbouring row ranges that are rewritten
// together, and a run is row ranges of one bucket with no gap in their ids. A plain append table is one without data
// evolution, in which each file is a row range of its own.

// pack divides row ranges into tasks by next-fit bin packing. A task takes neighbouring row ranges until their weight
// exceeds the target file size. A row range that exceeds that size by itself is a task of its own.
func (o *Options) pack(rowRanges []*RowRange, weightOf func(*RowRange) int64) (tasks []Task) {
	for _, run := range consecutiveRuns(rowRanges) {
		var taskWeight, taskRows int64
		for i, rowRange := range run {
			weight := weightOf(rowRange)
			isFull := taskWeight > o.targetFileBytes || taskRows+rowRange.Len() > o.compactionRowsMax
			if i == 0 || isFull || weight > o.targetFileBytes {
				tasks = append(tasks, nil)
				taskWeight = 0
				taskRows = 0
			}
			tasks[len(tasks)-1] = append(tasks[len(tasks)-1], rowRange)
			taskWeight += weight
			taskRows += rowRange.Len()
		}
	}
	return tasks
}

// PlanCompaction returns the tasks of CALL sys.compact, as Paimon would plan them. If full is set, a plain append table
// also gets the tasks that have too few files to be worthwhile.
func (o *Options) PlanCompaction(rowRanges []*RowRange, full bool) []Task {
	tasks := o.pack(rowRanges, func(rowRange *RowRange) (weight int64) {
		for _, file := range rowRange.Files {
			weight += max(file.Size, o.openFileCostBytes)
		}
		return weight
	})
	return slices.DeleteFunc(tasks, func(task Task) bool { return !o.isWorthCompacting(task, full) })
}

func (o *Options) isWorthCompacting(task Task, full bool) bool {
	files := task.normalFiles()
	if len(files) >= max(2, o.compactionFilesMin) {
		return true
	}
	if !o.Evolves {
		// The compaction of a plain append table also drops the deleted rows.
		return full && (len(files) > 1 || task.hasDeletedRows())
	}
	isLarge := func(file *paimon.DataFile) bool { return float64(file.Size) > o.splitRatio*float64(o.targetFileBytes) }
	return slices.ContainsFunc(files, isLarge) && len(o.OutputRanges(task)) > 1
}

// OutputRanges returns the row ids of each file that a compaction writes for a task. There is one file, unless the
// table's options ask for large files to be split. No file ends in the middle of a dedicated file's rows, since
// dedicated files are not rewritten, and each must lie within one row range.
func (o *Options) OutputRanges(task Task) (outputs []Range) {
	all := task.ids()
	if o.splitRatio == 0 {
		return []Range{all}
	}
	rowsAtTargetSize := float64(all.Len()) * float64(o.targetFileBytes) / float64(max(1, task.bytes()))
	rowsPerOutput := max(1, int64(min(float64(all.Len()), rowsAtTargetSize)))
	var dedicated []Range
	for _, rowRange := range task {
		for _, file := range rowRange.Dedicated {
			dedicated = append(dedicated, RangeOf(file))
		}
	}
	first := all.First
	for first < all.End {
		end := min(first+rowsPerOutput, all.End)
		// The dedicated files are sorted by their first rows, so one pass gets past all that overlap each other.
		for _, rows := range dedicated {
			if rows.First < end && end < rows.End {
				end = rows.End
			}
		}
		outputs = append(outputs, Range{first, end})
		first = end
	}
	return outputs
}

// PlanJobCompaction returns the tasks that a running job compacts. It is a size-tiered compaction, which combines only
// row ranges of similar size, so that each row is rewritten a logarithmic number of times. PlanCompaction would rewrite
// the same growing file after every few commits.
func (o *Options) PlanJobCompaction(rowRanges []*RowRange) (tasks []Task) {
	for _, run := range consecutiveRuns(rowRanges) {
		for len(run) > 0 {
			start := o.newestTierStart(run)
			if tier := run[start:]; len(tier) >= max(2, o.compactionFilesMin) {
				tasks = append(tasks, tier)
			}
			run = run[:start]
		}
	}
	return tasks
}

// newestTierStart returns the index at which a run's last tier starts. The tier begins as the last row range, and takes
// in the row range before it as long as that is at most twice the tier's size, and the tier still fits in one file.
func (o *Options) newestTierStart(run Task) int {
	start := len(run) - 1
	tierBytes := run[start].Bytes()
	tierRows := run[start].Len()
	for start > 0 {
		older := run[start-1]
		fitsInFile := tierBytes+older.Bytes() <= o.targetFileBytes && tierRows+older.Len() <= o.FileRowsMax
		if older.Bytes() > 2*tierBytes || !fitsInFile {
			break
		}
		tierBytes += older.Bytes()
		tierRows += older.Len()
		start--
	}
	return start
}

// PlanMaterialisation returns the tasks that rewrite all row ranges with deleted rows. A task also takes in small
// neighbours that have no deleted rows.
func (o *Options) PlanMaterialisation(rowRanges []*RowRange) []Task {
	liveBytes := func(rowRange *RowRange) int64 {
		liveRows := rowRange.Len() - rowRange.DeletedRows
		return int64(float64(rowRange.Bytes()) * float64(liveRows) / float64(rowRange.Len()))
	}
	return slices.DeleteFunc(o.pack(rowRanges, liveBytes), func(task Task) bool { return !task.hasDeletedRows() })
}

// PlanBlobs plans the compaction of one BLOB column, within some rows of a task. Each result describes one new blob
// file: its Range is the file's rows, and its Dedicated files are the two or more files that the new file replaces.
func (o *Options) PlanBlobs(task Task, rows Range, schemas Schemas, fieldID int) (outputs []*RowRange) {
	var files []*paimon.DataFile
	for _, rowRange := range task {
		files = append(files, rowRange.BlobFiles(schemas, fieldID, rows)...)
	}
	var last *RowRange
	var lastBytes int64
	for _, cluster := range overlappingFiles(task[0].Bucket, files) {
		bytes := totalBytes(cluster.Dedicated)
		if last != nil && last.End == cluster.First && max(lastBytes, bytes) < o.BlobFileBytes {
			last.End = cluster.End
			last.Dedicated = append(last.Dedicated, cluster.Dedicated...)
			lastBytes += bytes
			continue
		}
		last = cluster
		lastBytes = bytes
		outputs = append(outputs, cluster)
	}
	return slices.DeleteFunc(outputs, func(output *RowRange) bool { return len(output.Dedicated) < 2 })
}

// overlappingFiles sorts blob files, and gathers those that overlap into clusters. A cluster must be compacted as a
// whole, since a newer file holds only a placeholder for each row that its update did not change, whose value is in an
// older file.
func overlappingFiles(bucket paimon.BucketID, files []*paimon.DataFile) (clusters []*RowRange) {
	slices.SortStableFunc(files, func(a, b *paimon.DataFile) int { return cmp.Compare(*a.FirstRowID, *b.FirstRowID) })
	var last *RowRange
	for _, file := range files {
		if last == nil || *file.FirstRowID >= last.End {
			last = &RowRange{Bucket: bucket, Range: RangeOf(file)}
			clusters = append(clusters, last)
		}
		last.End = max(last.End, RangeOf(file).End)
		last.Dedicated = append(last.Dedicated, file)
	}
	return clusters
}

// PlanRemoval returns the files that newer files have superseded, apart from those that the given tasks replace anyway.
// If there are no tasks, it returns the files only if there are enough of them to be worth a commit.
func (o *Options) PlanRemoval(rowRanges []*RowRange, tasks []Task, schemas Schemas) (files []paimon.BucketFile) {
	replaced := slices.Concat(tasks...)
	for _, rowRange := range rowRanges {
		superseded := rowRange.SupersededVectorFiles(schemas)
		if !slices.Contains(replaced, rowRange) {
			superseded = append(superseded, rowRange.supersededFiles(schemas)...)
		}
		for _, file := range superseded {
			files = append(files, paimon.BucketFile{Bucket: rowRange.Bucket, DataFile: file})
		}
	}
	if len(tasks) == 0 && len(files) < o.compactionFilesMin {
		return nil
	}
	return files
}
