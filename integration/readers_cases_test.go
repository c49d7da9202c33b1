//go:build interop

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// addCases runs the cases whose names start with a prefix, and plans the reads of their tables. It leaves out the
// cases whose job must fail.
func (c *comparison) addCases(prefix string, how thoroughness) {
	for _, folder := range caseFolders(c.T) {
		_, err := os.Stat(filepath.Join(folder, "expected.jsonl"))
		if err != nil || !strings.HasPrefix(caseName(folder), prefix) {
			continue
		}
		l := newLake(c.T)
		l.runCaseInSteps(folder)
		table := strings.NewReplacer("/", "_", "-", "_").Replace(caseName(folder))
		c.must(os.CopyFS(tableFolder(c.warehouse, table), os.DirFS(tableFolder(l.warehouse, "t"))))
		c.addBeforeAndAfterCompaction(table, how)
	}
}

// Paimon's library, pypaimon and DuckDB read the table of every case in the folder cases.
func TestInteropLibrariesReadTheCases(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	c.addCases("", wholeTable)
	c.run(paimonReader, pythonReader)
}

// The tables of the basic cases are also read with filters, and by Flink.
func TestSlowEnginesFilterTheBasicCases(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	c.addCases("basic", withAllFilters)
	c.run(paimonReader, pythonReader, flinkReader)
}
