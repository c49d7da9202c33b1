package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/runtime"
	"merger/internal/sql"
)

var release = flag.String("release", "", "first write the tables of testdata/released afresh, as those of the release with this `name`")

const releasedFolder = "testdata/released"

// writeRelease works in a fixed folder, since positions and Iceberg's metadata hold their paths.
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
	l.must(filepath.WalkDir(l.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if strings.HasPrefix(entry.Name(), ".") {
			return os.Remove(path)
		}
		return err
	}))
	l.must(os.MkdirAll(filepath.Join(releasedFolder, *release), 0o777))
	l.shell(releasedFolder, fmt.Sprintf("tar --owner=0 --group=0 --numeric-owner -czf %s/warehouse.tar.gz -C %s warehouse", *release, l.dir))
}

// splitBuckets leaves a table as an instance does that has read further than the rest of its group.
func (l *lake) splitBuckets(name string) {
	l.must(os.WriteFile(l.dir+"/events.jsonl", []byte(l.page("integration/"+releasedFolder+"/input/events.jsonl")+l.page("integration/"+releasedFolder+"/input/more.jsonl")), 0o666))
	statements, err := sql.Parse("job.sql", strings.ReplaceAll(l.page("integration/"+releasedFolder+"/input/job.sql"), "'events.jsonl'", "'"+l.dir+"/events.jsonl'"), nil)
	l.must(err)
	session, err := config.NewSession(l.warehouse, nil)
	l.must(err)
	plan, err := session.Plan(l.Context(), statements)
	l.must(err)
	part := &runtime.Assignment{Name: "group/", Buckets: map[string][]int32{tableFolder(l.warehouse, name): {0}}}
	job, err := runtime.Open(plan.Job, runtime.Options{StateFolder: l.TempDir(), MemoryBytes: 64 << 20, Log: zap.NewNop(), Assignment: part})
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
			for _, line := range lines(l.page("integration/" + releasedFolder + "/input/" + file)) {
				query, want, _ := strings.Cut(line, " => ")
				l.expect(query, want)
			}
		}
		check("before.txt")
		l.write("events.jsonl", l.page("integration/"+releasedFolder+"/input/events.jsonl")+l.page("integration/"+releasedFolder+"/input/more.jsonl"))
		l.merger("run", "job.sql")
		for _, name := range slices.DeleteFunc(words(l.csv("SHOW TABLES")), func(name string) bool { return strings.HasSuffix(name, "_dead_letters") }) {
			l.sql("CALL sys.compact('default." + name + "')")
		}
		l.sql("UPDATE evolving SET note = 'later' WHERE id = 2")
		check("after.txt")
	}
}
