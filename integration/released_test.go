package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/runtime"
	"merger/internal/sql"
)

var release = flag.String("release", "", "first add today's tables to testdata/released, under this `name`")

const releasedFolder = "testdata/released"

// releasedInput returns one of the files from which each release's tables are made.
func (l *lake) releasedInput(name string) string {
	return l.page("integration/" + releasedFolder + "/input/" + name)
}

// appendLaterEvents adds the events that follow those which the released tables have read.
func (l *lake) appendLaterEvents() {
	l.write("events.jsonl", l.releasedInput("events.jsonl")+l.releasedInput("more.jsonl"))
}

// writeRelease archives tables that today's binary has written. It works in a fixed folder, since positions and
// Iceberg's metadata hold absolute paths.
func writeRelease(t *testing.T) {
	l := newLake(t)
	l.dir = filepath.Join(os.TempDir(), "merger-release")
	l.warehouse = filepath.Join(l.dir, "warehouse")
	l.must(os.RemoveAll(l.dir))
	defer os.RemoveAll(l.dir)
	l.must(os.CopyFS(l.dir, os.DirFS(releasedFolder+"/input")))
	l.merger("run", "job.sql")
	l.merger("sql", "-f", "statements.sql")
	l.splitBuckets("shared")
	l.archiveWarehouse(filepath.Join(releasedFolder, *release, "warehouse.tar.gz"))
}

// archiveWarehouse writes the lake's warehouse to an archive, without hidden files.
func (l *lake) archiveWarehouse(archive string) {
	l.must(filepath.WalkDir(l.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if strings.HasPrefix(entry.Name(), ".") {
			return os.Remove(path)
		}
		return err
	}))
	l.must(os.MkdirAll(filepath.Dir(archive), 0o777))
	l.shell(".", fmt.Sprintf("tar --owner=0 --group=0 --numeric-owner -czf %s -C %s warehouse", archive, l.dir))
}

// splitBuckets lets only bucket 0 of a table read the later events, as an instance does that is ahead of the others.
func (l *lake) splitBuckets(name string) {
	l.appendLaterEvents()
	script := strings.ReplaceAll(l.releasedInput("job.sql"), "'events.jsonl'", "'"+l.dir+"/events.jsonl'")
	statements, err := sql.Parse("job.sql", script, nil)
	l.must(err)
	session, err := config.NewSession(l.warehouse, nil)
	l.must(err)
	plan, err := session.Plan(l.Context(), statements)
	l.must(err)
	firstBucket := map[string][]int32{tableFolder(l.warehouse, name): {0}}
	job, err := runtime.Open(plan.Job, runtime.Options{
		StateFolder: l.TempDir(),
		MemoryBytes: 64 << 20,
		Log:         zap.NewNop(),
		Assignment:  &runtime.Assignment{Name: "group/", Buckets: firstBucket},
	})
	l.must(err)
	defer job.Close()
	l.must(job.Run(l.Context()))
}

// The tables of each release must open, and take late events as their hidden state demands.
func TestReleasedTablesGoOn(t *testing.T) {
	t.Parallel()
	if *release != "" {
		writeRelease(t)
	}
	archives, _ := filepath.Glob(releasedFolder + "/*/warehouse.tar.gz")
	if archives == nil {
		t.Fatal("there is no release")
	}
	for _, archive := range archives {
		l := newLake(t)
		l.shell(".", "tar -xzf "+archive+" -C "+l.dir)
		l.must(os.CopyFS(l.dir, os.DirFS(releasedFolder+"/input")))
		check := func(file string) {
			for _, line := range lines(l.releasedInput(file)) {
				query, want, _ := strings.Cut(line, " => ")
				l.expect(query, want)
			}
		}
		check("before.txt")
		l.appendLaterEvents()
		l.merger("run", "job.sql")
		for _, name := range words(l.csv("SHOW TABLES")) {
			if !strings.HasSuffix(name, "_dead_letters") {
				l.sql("CALL sys.compact('default." + name + "')")
			}
		}
		l.sql("UPDATE evolving SET note = 'later' WHERE id = 2")
		check("after.txt")
	}
}
