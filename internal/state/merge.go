package state

import (
	"bytes"
	"context"
	"slices"

	"merger/internal/state/manifest"
)

// A state is a list of sorted runs, newest first, and each run is one or more files in key order. A deletion marker is
// an entry that hides the older entries of its key.

// merge turns neighbouring runs of a state into one.
type merge struct {
	inputs []manifest.Run
	// hasOldest is set if the inputs include the state's oldest run, so that deletion markers can be dropped.
	hasOldest bool

	// output is the merged run. It has no files if no entry is left.
	output manifest.Run
	// written holds the new files of output. Its other files are those of the inputs.
	written []manifest.File
}

// newMerge returns the merge of runs[first:end], where runs are all of a state's runs.
func newMerge(runs []manifest.Run, first, end int) *merge {
	return &merge{inputs: runs[first:end], hasOldest: end == len(runs)}
}

// run writes the output, and calls giveWay now and then. After an error, no new file is left.
func (m *merge) run(ctx context.Context, store *Store, giveWay func()) error {
	const entriesPerPause = 256
	kept, rest := m.splitKeptFiles(store.fileBytes / 8)
	entries := merger{cursors: store.newCursors(ctx, rest)}
	defer entries.close()
	w := runWriter{ctx: ctx, store: store, isOldest: m.hasOldest}
	defer w.abort()
	// ahead holds the kept files that lie above the keys so far. No new file may span one of them.
	ahead := kept
	err := entries.seek(nil, false)
	for err == nil && !entries.isAtEnd() {
		entry := entries.current()
		for len(ahead) > 0 && bytes.Compare(ahead[0].FirstKey, entry.key) < 0 {
			ahead = ahead[1:]
			if err := w.finishFile(); err != nil {
				return err
			}
		}
		if err := w.add(entry.key, entry.value, entry.isDeletion); err != nil {
			return err
		}
		if w.keys%entriesPerPause == 0 {
			giveWay()
		}
		err = entries.next()
	}
	if err != nil {
		return err
	}
	m.written, err = w.finish()
	m.output = slices.Concat(kept, m.written)
	slices.SortFunc(m.output, compareFirstKeys)
	return err
}

func compareFirstKeys(a, b manifest.File) int { return bytes.Compare(a.FirstKey, b.FirstKey) }

// splitKeptFiles returns the files that go into the output as they are, in key order, and the inputs without them.
// These are the large files whose key ranges overlap no other input's, as when keys arrive in ascending order.
func (m *merge) splitKeptFiles(bytesMin int64) (kept []manifest.File, rest []manifest.Run) {
	for age, run := range m.inputs {
		var rewritten manifest.Run
		for _, file := range run {
			isLarge := file.Size >= bytesMin
			if isLarge && (file.Deletions == 0 || !m.hasOldest) && !m.overlapsOtherRun(file, age) {
				kept = append(kept, file)
			} else {
				rewritten = append(rewritten, file)
			}
		}
		rest = append(rest, rewritten)
	}
	slices.SortFunc(kept, compareFirstKeys)
	return kept, rest
}

func (m *merge) overlapsOtherRun(file manifest.File, ownAge int) bool {
	for age, run := range m.inputs {
		at, _ := slices.BinarySearchFunc(run, file.FirstKey, func(other manifest.File, key []byte) int {
			return bytes.Compare(other.LastKey, key)
		})
		if age != ownAge && at < len(run) && bytes.Compare(run[at].FirstKey, file.LastKey) <= 0 {
			return true
		}
	}
	return false
}

// placeIn returns where the inputs start among a state's runs, or -1 if they are no longer all there.
func (m *merge) placeIn(runs []manifest.Run) int {
	first := slices.IndexFunc(runs, m.inputs[0].Same)
	end := first + len(m.inputs)
	if first < 0 || end > len(runs) || !slices.EqualFunc(runs[first:end], m.inputs, manifest.Run.Same) {
		return -1
	}
	return first
}

// appliedTo returns a state's runs with the output in place of the inputs. It reports false if the inputs are gone.
func (m *merge) appliedTo(runs []manifest.Run) ([]manifest.Run, bool) {
	first := m.placeIn(runs)
	if first < 0 {
		return runs, false
	}
	var output []manifest.Run
	if len(m.output) > 0 {
		output = append(output, m.output)
	}
	return slices.Concat(runs[:first], output, runs[first+len(m.inputs):]), true
}
