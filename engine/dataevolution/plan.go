package dataevolution

import (
	"cmp"
	"math"
	"slices"

	"merger/internal/paimon"
)

// groupRowsMax is what a deletion vector of 32 bits can mask in Java.
const groupRowsMax = math.MaxInt32

// Task is neighbouring groups of one bucket that are to be rewritten.
type Task []*Group

// Rows returns the number of rows, deleted ones included.
func (t Task) Rows() (rows int64) {
	for _, g := range t {
		rows += g.Len()
	}
	return rows
}

func (t Task) bytes() (bytes int64) {
	for _, g := range t {
		bytes += g.Bytes()
	}
	return bytes
}

func (t Task) files() (files []*paimon.DataFile) {
	for _, g := range t {
		files = append(files, g.Files...)
	}
	return files
}

func (t Task) masks() bool {
	return slices.ContainsFunc(t, func(g *Group) bool { return g.Masked > 0 })
}

// Versions returns the lowest and the highest of the files. A compaction keeps them, so that an update beside it wins.
func (t Task) Versions() (lowest, highest int64) {
	lowest = math.MaxInt64
	for _, f := range t.files() {
		lowest = min(lowest, f.MinSequence)
		highest = max(highest, f.MaxSequence)
	}
	return lowest, highest
}

// runs cuts groups, which are in order, where the bucket changes or ids are missing.
func runs(groups []*Group) (cut []Task) {
	for i, g := range groups {
		if i == 0 || groups[i-1].Bucket != g.Bucket || (g.tracked() && groups[i-1].End != g.First) {
			cut = append(cut, nil)
		}
		cut[len(cut)-1] = append(cut[len(cut)-1], g)
	}
	return cut
}

// bins fills each until it passes the target size. A group that does so by itself stays alone.
func (o *Options) bins(groups []*Group, weigh func(*Group) int64) (bins []Task) {
	for _, run := range runs(groups) {
		filled := int64(math.MaxInt64)
		rows := int64(0)
		for _, g := range run {
			weight := weigh(g)
			if filled > o.targetBytes || weight > o.targetBytes || rows+g.Len() > o.binRowsMax {
				bins = append(bins, nil)
				filled = 0
				rows = 0
			}
			bins[len(bins)-1] = append(bins[len(bins)-1], g)
			filled += weight
			rows += g.Len()
		}
	}
	return bins
}

// PlanCompaction returns what CALL sys.compact rewrites. In a plain table, full also takes a few small files.
func (o *Options) PlanCompaction(groups []*Group, full bool) []Task {
	bins := o.bins(groups, func(g *Group) (weight int64) {
		for _, f := range g.Files {
			weight += max(f.Size, o.openBytes)
		}
		return weight
	})
	isLarge := func(f *paimon.DataFile) bool { return float64(f.Size) > o.largeRatio*float64(o.targetBytes) }
	return slices.DeleteFunc(bins, func(t Task) bool {
		files := t.files()
		switch {
		case len(files) >= max(2, o.filesMin):
			return false
		case !o.Evolves:
			return !full || (len(files) == 1 && !t.masks())
		}
		return !slices.ContainsFunc(files, isLarge) || len(o.Pieces(t)) == 1
	})
}

// Pieces returns the ranges of the files that a compaction writes. There are several only if large files are split.
func (o *Options) Pieces(t Task) (pieces []Range) {
	all := Range{t[0].First, t[0].First + t.Rows()}
	if o.largeRatio == 0 {
		return []Range{all}
	}
	step := max(1, int64(min(float64(all.Len()), float64(all.Len())*float64(o.targetBytes)/float64(max(1, t.bytes())))))
	var dedicated []Range
	for _, g := range t {
		for _, f := range g.Dedicated {
			dedicated = append(dedicated, RangeOf(f))
		}
	}
	for first := all.First; first < all.End; first = pieces[len(pieces)-1].End {
		end := min(first+step, all.End)
		// They are in the order of their first rows, so one pass is enough.
		for _, r := range dedicated {
			if r.First < end && end < r.End {
				end = r.End
			}
		}
		pieces = append(pieces, Range{first, end})
	}
	return pieces
}

// PlanUpkeep returns what a running job compacts: stretches of small groups of like size. Paimon's plan would write a
// growing file again after every few checkpoints.
func (o *Options) PlanUpkeep(groups []*Group) (tasks []Task) {
	for _, run := range runs(groups) {
		for end := len(run); end > 0; {
			start := end - 1
			bytes := run[end-1].Bytes()
			rows := run[end-1].Len()
			for ; start > 0; start-- {
				g := run[start-1]
				if g.Bytes() > 2*bytes || bytes+g.Bytes() > o.targetBytes || rows+g.Len() > o.FileRowsMax {
					break
				}
				bytes += g.Bytes()
				rows += g.Len()
			}
			if end-start >= max(2, o.filesMin) {
				tasks = append(tasks, run[start:end])
			}
			end = start
		}
	}
	return tasks
}

// PlanMaterialisation returns what must be rewritten to be rid of deleted rows. Small neighbours go along.
func (o *Options) PlanMaterialisation(groups []*Group) []Task {
	bins := o.bins(groups, func(g *Group) int64 { return int64(float64(g.Bytes()) * float64(g.Len()-g.Masked) / float64(g.Len())) })
	return slices.DeleteFunc(bins, func(t Task) bool { return !t.masks() })
}

// PlanBlobs returns, for one blob column of a range, the groups whose dedicated files are to become one. The range may be that
// of a compaction's piece.
func (o *Options) PlanBlobs(t Task, rows Range, s Schemas, fieldID int) (bins []*Group) {
	var files []*paimon.DataFile
	for _, g := range t {
		files = append(files, g.Blobs(s, fieldID, rows)...)
	}
	slices.SortStableFunc(files, func(a, b *paimon.DataFile) int { return cmp.Compare(*a.FirstRowID, *b.FirstRowID) })
	// All versions of a row go together, or a placeholder would lose what it stands for.
	var stacks []*Group
	for _, f := range files {
		if last := len(stacks) - 1; last >= 0 && *f.FirstRowID < stacks[last].End {
			stacks[last].End, stacks[last].Dedicated = max(stacks[last].End, RangeOf(f).End), append(stacks[last].Dedicated, f)
		} else {
			stacks = append(stacks, &Group{Bucket: t[0].Bucket, Range: RangeOf(f), Dedicated: []*paimon.DataFile{f}})
		}
	}
	filled := int64(0)
	for _, stack := range stacks {
		bytes := (&Group{Files: stack.Dedicated}).Bytes()
		if last := len(bins) - 1; last >= 0 && bins[last].End == stack.First && max(filled, bytes) < o.BlobFileBytes {
			bins[last].End, bins[last].Dedicated, filled = stack.End, append(bins[last].Dedicated, stack.Dedicated...), filled+bytes
		} else {
			bins = append(bins, stack)
			filled = bytes
		}
	}
	return slices.DeleteFunc(bins, func(g *Group) bool { return len(g.Dedicated) < 2 })
}

// PlanRemoval returns the files that newer ones hide, once they are worth a commit. It leaves those that some tasks replace.
func (o *Options) PlanRemoval(groups []*Group, tasks []Task, s Schemas) (files []paimon.Placed) {
	replaced := slices.Concat(tasks...)
	for _, g := range groups {
		hidden := g.HiddenVectors(s)
		if !slices.Contains(replaced, g) {
			hidden = append(hidden, g.superseded(s)...)
		}
		for _, f := range hidden {
			files = append(files, paimon.Placed{Bucket: g.Bucket, DataFile: f})
		}
	}
	if len(tasks) == 0 && len(files) < o.filesMin {
		return nil
	}
	return files
}
