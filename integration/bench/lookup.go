//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const lookupRows = 2_000_000

// lookup finds five rows by a column whose values are scattered over the files. It compares a scan, a global index,
// and the index together with row sidecars.
func (b *bench) lookup() error {
	folder := filepath.Join(b.scratch, "lookup")
	defer os.RemoveAll(folder)
	var ids []byte
	for id := range lookupRows {
		ids = fmt.Appendln(ids, id)
	}
	if err := os.WriteFile(folder+".csv", ids, 0o600); err != nil {
		return err
	}
	columns := "uid BIGINT"
	values := fmt.Sprint("id * 618041 % ", lookupRows)
	for k := range 8 {
		columns += fmt.Sprint(", c", k, " STRING")
		values += fmt.Sprint(", MD5(CAST(id * 8 + ", k, " AS STRING))")
	}
	load := fmt.Sprintf(`CREATE TABLE t (%s) WITH ('row-tracking.enabled' = 'true',
			'data-evolution.enabled' = 'true', 'data-evolution.row-sidecar.enabled' = 'true');
		CREATE TEMPORARY TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = '%s.csv', 'format' = 'csv');
		INSERT OVERWRITE t SELECT %s FROM ids`, columns, folder, values)
	const (
		query           = "SELECT * FROM t %s WHERE uid IN (7, 400009, 900001, 1300021, 1999999)"
		withoutSidecars = "/*+ OPTIONS('data-evolution.row-sidecar.max-selection-ratio' = '1e-9') */"
		repeats         = 9
	)
	var want string
	var seconds []float64
	for _, step := range []struct{ name, prepare, hint string }{
		{"a scan", load, ""},
		{"the index", "CALL sys.create_global_index('default.t', 'uid', 'btree')", withoutSidecars},
		{"the index and the sidecars", "SELECT 1", ""},
	} {
		_, prepared, err := b.runMerger(folder, nil, "sql", step.prepare)
		if err != nil {
			return err
		}
		var times []float64
		for range repeats {
			got, p, err := b.runMerger(folder, nil, "sql", "--output", "csv", fmt.Sprintf(query, step.hint))
			if err != nil {
				return err
			}
			if want == "" {
				want = got
			}
			if got != want || strings.Count(got, "\n") != 6 {
				return fmt.Errorf("%s finds\n%s\nand the scan\n%s", step.name, got, want)
			}
			times = append(times, p.wall.Seconds())
		}
		median := quantile(times, 0.5)
		seconds = append(seconds, median)
		fmt.Printf("%s: %.0f ms, after %.1f s to prepare it; the table has %d MB\n",
			step.name, 1000*median, prepared.wall.Seconds(), folderBytes(folder)/1e6)
	}
	b.atLeast("lookup, the scan's time over the index's", seconds[0]/seconds[1], 1)
	b.atLeast("lookup, the index's time over that with sidecars", seconds[1]/seconds[2], 1)
	return nil
}
