//go:build planted

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// bug is one change of the source, which a simulation must catch.
type bug struct{ name, file, right, wrong string }

// misreadings are caught by both simulations.
var misreadings = []bug{
	{
		"a commit that is not read back has lost", "checkpoint/publish.go", "stored, err := table.Snapshot(ctx, s.ID)",
		"stored, err := table.PollSnapshot(ctx, s.ID); if stored == nil { stored = &paimon.Snapshot{} }",
	},
	{"a short manifest is believed", "internal/paimon/avro.go", "checkSize(int64(len(data)), size), err); err != nil", "checkSize(int64(len(data)), size), err); false"},
}

var keyTableBugs = []bug{
	{"no token check", "checkpoint/committer.go", "for _, name := range c.owned {", "for _, name := range c.owned[:0] {"},
	{"an instance moves the positions of others", "checkpoint/shares.go", "s.Shares != nil && shares[i].Owner != owner", "false"},
	{"a claim sets buckets back to the lowest position", "checkpoint/shares.go", "share.Positions[at].Order(lowest) > 0", "false"},
	{"a bucket that is ahead goes back", "checkpoint/shares.go", "p.Offset >= old.Offset", "true"},
	{"only the first bucket is fenced", "checkpoint/claim.go", "case !c.Owns(bucket):", "case !c.Owns(bucket), bucket > 0:"},
	{"a letter is replayed before all buckets have met it", "internal/runtime/replay.go", " || r.isAhead(letter)", ""},
	{"no second masking", "sink/install.go", "if since.Contains(position) {", "if false {"},
	{"a created snapshot has won", "checkpoint/publish.go", "return judge(ctx, table, parent, next)", "return won, nil"},
	{"our own retry has lost", "checkpoint/publish.go", "case stored != nil && stored.UUID != next.UUID:", "case stored != nil:"},
	{"files are deleted in doubt", "checkpoint/commit.go", "c.local.Abandon(set)", ""},
	{"no second fold after a lost race", "sink/changeset.go", "bucket.Same(c.Base) && set.resets == s.resets", "set.resets == s.resets"},
	{"local state survives a rollback", "engine/lsm/history.go", " && labelled.Epoch() == snapshot.Epoch()", ""},
	{"a stalled writer's files are kept over a sweep", "checkpoint/commit.go", "if c.progress.Sweeps != sweeps {", "if sweeps < 0 {"},
	{"an outbox is replaced before delivery", "checkpoint/outbox.go", "if err := c.DeliverPending(ctx); err != nil {", "if err := ctx.Err(); err != nil {"},
	{"two replays take the same letters", "checkpoint/events.go", "cp.Replay != 0 && cp.Replay != c.progress.Replays+1", "false"},
	{"half of a bad record stays", "sink/reject.go", "f.folder.Restore(&saved)", ""},
}

var dataEvolutionBugs = []bug{
	{"two updates of a column both commit", "engine/dataevolution/change.go", "r.checkColumns(since)", "r.checkColumns(nil)"},
	{"a column that was read may change", "engine/dataevolution/conflict.go", "name = shared(r.Reads)", ""},
	{"two deletes in one range both commit", "engine/dataevolution/conflict.go", "case now.Masked != then.Masked:", "case false:"},
	{"materialising passes over an update", "engine/dataevolution/conflict.go", "r.Purpose != Compaction && len(now.Files)", "false && len(now.Files)"},
	{"a compaction is newer than an update beside it", "engine/dataevolution/change.go", "if f.MaxSequence == 0 {", "if true {"},
	{"a rebase prefers the stored values", "engine/dataevolution/rebase.go", "append(over, r.Group.Files...)", "slices.Concat(r.Group.Files, over)"},
	{"a stale index is trusted", "sink/keyless/scan.go", "g.IsFresh(s.schemas, column, index)", "true"},
	{"two patches do not conflict", "engine/dataevolution/conflict.go", "r.Exclusive && len(since) > 0", "false"},
	{"a change survives a sweep", "sink/keyless/publish.go", "p.committer.Progress().Sweeps != p.change.Base.Sweeps", "false"},
}

func TestPlantedBugs(t *testing.T) {
	t.Run("key table", func(t *testing.T) { plant(t, "Faults", slices.Concat(misreadings, keyTableBugs)) })
	t.Run("data evolution", func(t *testing.T) { plant(t, "Model", slices.Concat(misreadings, dataEvolutionBugs)) })
}

func plant(t *testing.T, simulation string, bugs []bug) {
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			file, err := filepath.Abs(filepath.Join("..", "..", bug.file))
			source, readErr := os.ReadFile(file)
			if err := errors.Join(err, readErr); err != nil || strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s does not hold %q once: %v", bug.file, bug.right, err)
			}
			planted := filepath.Join(t.TempDir(), "planted.go")
			overlay := filepath.Join(t.TempDir(), "overlay.json")
			if err := errors.Join(os.WriteFile(planted, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600),
				os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, file, planted), 0o600)); err != nil {
				t.Fatal(err)
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, ".", "-run", simulation, "-faults", "50000", "-keyless-seeds", "1000").CombinedOutput()
			caught := regexp.MustCompile(`(seed \d+) \(.*\)(: .{1,120})`).FindSubmatch(out)
			if caught == nil {
				t.Fatalf("the simulation has not caught it:\n%s", out)
			}
			t.Logf("%s%s", caught[1], caught[2])
		})
	}
}
