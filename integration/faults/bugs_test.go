package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// bug is one change of the source code. TestPlantedBugs plants each bug, and a simulation must catch it.
type bug struct {
	name string
	file string
	// right occurs once in the file, and wrong replaces it.
	right string
	wrong string
}

// misreadings must be caught both on a table with a primary key and on a data-evolution table.
var misreadings = []bug{
	{
		name:  "a commit that is not read back has lost",
		file:  "checkpoint/filelog.go",
		right: "stored, err := l.table.Snapshot(ctx, next.ID)\n\tif err != nil {",
		wrong: "stored, err := l.table.PollSnapshot(ctx, next.ID); " +
			"if stored == nil { stored = &paimon.Snapshot{} }\n\tif err != nil {",
	},
	{
		name: "a short manifest is believed",
		file: "internal/paimon/avro.go",
		right: `size); err != nil {
		return recordFile[T]{}, t.damaged(err, "manifest", name)
	}
	file, err := parseRecords[T](data, layout)
	if err != nil {`,
		wrong: "size); false { _ = err }; file, err := parseRecords[T](data, layout); if false {",
	},
}

var keyTableBugs = []bug{
	{
		name:  "no token check",
		file:  "checkpoint/claim.go",
		right: "for _, name := range c.owned {",
		wrong: "for _, name := range c.owned[:0] {",
	},
	{
		name:  "an instance moves the positions of others",
		file:  "checkpoint/buckets.go",
		right: "s.ByBucket != nil && all[i].Owner != owner",
		wrong: "false",
	},
	{
		name:  "a claim sets buckets back to the lowest position",
		file:  "checkpoint/buckets.go",
		right: "stored[at].Order(lowest) > 0",
		wrong: "false",
	},
	{
		name:  "a bucket that is ahead goes back",
		file:  "checkpoint/buckets.go",
		right: "p.Offset >= old.Offset",
		wrong: "true",
	},
	{
		name:  "only the first bucket is fenced",
		file:  "checkpoint/claim.go",
		right: "case !c.Owns(bucket):",
		wrong: "case !c.Owns(bucket), bucket > 0:",
	},
	{
		name:  "rows replaced during a compaction stay visible",
		file:  "sink/primarykey/install.go",
		right: "if since.Contains(position) {",
		wrong: "if false {",
	},
	{
		name:  "a created snapshot has won",
		file:  "checkpoint/filelog.go",
		right: "return l.judge(ctx, parent, next)",
		wrong: "return Won, nil",
	},
	{
		name:  "our own retry has lost",
		file:  "checkpoint/filelog.go",
		right: "case stored != nil && stored.UUID != next.UUID:",
		wrong: "case stored != nil:",
	},
	{
		name:  "files are deleted in doubt",
		file:  "sink/primarykey/staged.go",
		right: "if outcome == checkpoint.Unknown {",
		wrong: "if false {",
	},
	{
		name:  "no second fold after a lost race",
		file:  "sink/primarykey/staged.go",
		right: "state.Bucket(c.Base.ID).Same(c.Base) && ",
		wrong: "",
	},
	{
		name:  "local state survives a rollback",
		file:  "sink/kind/history.go",
		right: " && labelled.Epoch() == snapshot.Epoch()",
		wrong: "",
	},
	{
		name:  "a stalled writer's files are kept over orphan removal",
		file:  "checkpoint/commit.go",
		right: "abort(ctx, participants, Lost)",
		wrong: "",
	},
	{
		name:  "an outbox is replaced before delivery",
		file:  "sink/outbox.go",
		right: "if err := s.DeliverPending(ctx); err != nil {",
		wrong: "if err := ctx.Err(); err != nil {",
	},
	{
		name:  "two replays take the same dead letters",
		file:  "checkpoint/checkpoint.go",
		right: "checkpoint.Replay != 0 && checkpoint.Replay != c.progress.Replays+1",
		wrong: "false",
	},
	{
		name:  "half of a bad record stays",
		file:  "sink/fold/fold.go",
		right: "f.rules.Restore(&saved)",
		wrong: "",
	},
	{
		name:  "a dead letter is replayed before all buckets have read its record",
		file:  "internal/command/replay/decode.go",
		right: " || r.isUnreadBySomeBucket(e.ID)",
		wrong: "",
	},
}

var dataEvolutionBugs = []bug{
	{
		name:  "a stale index is trusted",
		file:  "sink/keyless/scan.go",
		right: "rowRange.IsFresh(s.schemas, field, index)",
		wrong: "true",
	},
	{
		name:  "a change survives orphan removal",
		file:  "sink/expire.go",
		right: "attempt.Progress.OrphanRemovals++",
		wrong: "",
	},
	{
		name:  "two updates of a column both commit",
		file:  "engine/dataevolution/resolve.go",
		right: "r.change.checkColumns(since, r.schemas)",
		wrong: "r.change.checkColumns(nil, r.schemas)",
	},
	{
		name:  "a column that was read may change",
		file:  "engine/dataevolution/conflict.go",
		right: "readColumn = firstColumnAmong(otherColumns, c.Reads)",
		wrong: "",
	},
	{
		name:  "two deletes in one row range both commit",
		file:  "engine/dataevolution/conflict.go",
		right: "case current.DeletedRows != seen.DeletedRows:",
		wrong: "case false:",
	},
	{
		name:  "materialising passes over an update",
		file:  "engine/dataevolution/resolve.go",
		right: "!keepsRowIDs && len(current.Files)",
		wrong: "false && !keepsRowIDs && len(current.Files)",
	},
	{
		name:  "a compaction is newer than an update beside it",
		file:  "engine/dataevolution/resolve.go",
		right: "if file.MaxSequence == 0 {",
		wrong: "if true {",
	},
	{
		name:  "a rebase prefers the stored values",
		file:  "engine/dataevolution/rebase.go",
		right: "slices.Concat(covering, target.Files)",
		wrong: "slices.Concat(target.Files, covering)",
	},
	{
		name:  "two patches do not conflict",
		file:  "engine/dataevolution/conflict.go",
		right: "c.Exclusive && len(since) > 0",
		wrong: "false",
	},
}

var jobLoopBugs = []bug{
	{
		name:  "a lazy claim ignores moved positions",
		file:  "checkpoint/lazy_claim.go",
		right: "\tif moved {",
		wrong: "\tif moved && false {",
	},
	{
		name:  "a dead letter alone leaves a table idle",
		file:  "internal/runtime/buffer.go",
		right: " && len(p.deadLetters) == 0",
		wrong: "",
	},
	{
		name:  "a kept buffer is filled again after a schema change",
		file:  "internal/runtime/attach.go",
		right: "reached := w.buffer.reachedIn(in.plan.Name)",
		wrong: "reached := w.sink.Progress().Sources[in.plan.Name].Positions; clear(w.buffer.reached)",
	},
}

// durableStateBugs must be caught by the job loop's simulation with the changes of a database.
var durableStateBugs = []bug{
	{
		name:  "the state is not published with the rows",
		file:  "sink/state_commit.go",
		right: "attempt.Progress.StateManifest = c.nextName",
		wrong: "",
	},
	{
		name:  "the state's files are deleted on an unknown outcome",
		file:  "sink/state_commit.go",
		right: "if outcome == checkpoint.Unknown {",
		wrong: "if false {",
	},
	{
		name:  "a rollback keeps the newest state",
		file:  "sink/state_commit.go",
		right: "next[name] = restored",
		wrong: "next[name] = base[name]",
	},
	{
		name:  "a rollback names state files that may expire",
		file:  "sink/state_commit.go",
		right: "restored, err = r.store.Copy(ctx, r.from, file)",
		wrong: "restored = file",
	},
	{
		name:  "expiry deletes the state files that a kept snapshot shares",
		file:  "internal/paimon/durable_state.go",
		right: "return t.addStateFiles(ctx, used, oldest)",
		wrong: "return nil",
	},
	{
		name:  "orphan removal ignores the state",
		file:  "internal/paimon/orphans.go",
		right: "err := t.addStateFiles(ctx, paths, s); err != nil",
		wrong: "err := error(nil); err != nil",
	},
	{
		name:  "every run of the state drops its deletions",
		file:  "internal/state/run_writer.go",
		right: "isDeletion && w.isOldest",
		wrong: "isDeletion",
	},
}

// queryBugs must be caught by the comparison of random queries with SQLite.
var queryBugs = []bug{
	{
		name:  "a join remembers only one of a row's matches",
		file:  "internal/exec/flow/join_side.go",
		right: "uint64(matches)), row.newCells...)",
		wrong: "uint64(min(matches, 1))), row.newCells...)",
	},
	{
		name:  "a rank forgets the rows below the first",
		file:  "internal/exec/flow/rank.go",
		right: "pass.keepsRest = plan.Retracts(r.node.Input)",
		wrong: "pass.keepsRest = false",
	},
	{
		name:  "MIN and MAX do not fall back to the values that are stored apart",
		file:  "engine/accumulate/set.go",
		right: "if !s.lacksFirst() || s.tailCount == 0 {",
		wrong: "if true {",
	},
	{
		name:  "a sorter loses what it spills",
		file:  "engine/lsm/sorter.go",
		right: "writeSpill := sorter.Detach()",
		wrong: "sorter.Release(); writeSpill := sorter.Detach()",
	},
}

// plantedSource returns the absolute path of the bug's file, and the file's text with the bug in it.
func (b bug) plantedSource(t *testing.T) (path, source string) {
	path, err := filepath.Abs(filepath.Join("..", "..", b.file))
	if err != nil {
		t.Fatal(err)
	}
	original, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Count(string(original), b.right) != 1 {
		t.Errorf("cannot plant %q: %s does not hold %q exactly once", b.name, b.file, b.right)
	}
	return path, strings.Replace(string(original), b.right, b.wrong, 1)
}

// Planting takes minutes, so this quick test tells when a change of the code has outdated a bug.
func TestEveryBugCanBePlanted(t *testing.T) {
	all := slices.Concat(misreadings, keyTableBugs, dataEvolutionBugs, jobLoopBugs, durableStateBugs, queryBugs)
	for _, b := range all {
		b.plantedSource(t)
	}
}
