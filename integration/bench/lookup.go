//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const lookupRows = 2_000_000

// lookup finds five rows by a scattered column: by a scan, through an index, and through that and the sidecars.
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
	const query = "SELECT * FROM t %s WHERE uid IN (7, 400009, 900001, 1300021, 1999999)"
	var want string
	var seconds []float64
	for _, step := range []struct{ name, prepare, hint string }{
		{"a scan", fmt.Sprintf(`CREATE TABLE t (%s) WITH ('row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'data-evolution.row-sidecar.enabled' = 'true');
			CREATE TEMPORARY TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = '%s.csv', 'format' = 'csv'); INSERT OVERWRITE t SELECT %s FROM ids`, columns, folder, values), ""},
		{"the index", "CALL sys.create_global_index('default.t', 'uid', 'btree')", "/*+ OPTIONS('data-evolution.row-sidecar.max-selection-ratio' = '1e-9') */"},
		{"the index and the sidecars", "SELECT 1", ""},
	} {
		_, prepared, err := b.runMerger(folder, nil, "sql", step.prepare)
		var times []float64
		for len(times) < 9 && err == nil {
			got, p, runErr := b.runMerger(folder, nil, "sql", "--output", "csv", fmt.Sprintf(query, step.hint))
			if want == "" {
				want = got
			}
			err = runErr
			if err == nil && (got != want || strings.Count(got, "\n") != 6) {
				err = fmt.Errorf("%s finds\n%s\nand the scan\n%s", step.name, got, want)
			} else if err == nil {
				times = append(times, p.wall.Seconds())
			}
		}
		if err != nil {
			return err
		}
		seconds = append(seconds, quantile(times, 0.5))
		fmt.Printf("%s: %.0f ms, after %.1f s to prepare it; the table has %d MB\n", step.name, 1000*quantile(times, 0.5), prepared.wall.Seconds(), folderBytes(folder)/1e6)
	}
	b.atLeast("lookup, the scan's time over the index's", seconds[0]/seconds[1], 1)
	b.atLeast("lookup, the index's time over that with sidecars", seconds[1]/seconds[2], 1)
	return nil
}
