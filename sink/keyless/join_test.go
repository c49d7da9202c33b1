package keyless_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"merger/internal/command"
	"merger/internal/command/sqltest"
)

// A budget of 20 kB sends the source, the keys and the pairs to disk, many times over.
func TestMergeIsTheSameInMemoryAndOnDisk(t *testing.T) {
	const count = 3000
	random := rand.New(rand.NewPCG(1, 2))
	key := func(n int) string {
		if n%50 == 0 {
			return "CAST(NULL AS STRING)"
		}
		return fmt.Sprintf("'%s%d'", strings.Repeat("long ", n%4), n)
	}
	// The source has two rows for each key, which the rest of ON tells apart. The target repeats some keys.
	var targets, sources, want []string
	has := map[int]bool{}
	matched := map[[2]int]bool{}
	for _, n := range random.Perm(count)[:count*2/3] {
		has[n], sources = true, append(sources, fmt.Sprintf("(%s, 0, %d), (%[1]s, 1, %[3]d)", key(n), n, -n))
	}
	for id := range count {
		n := random.IntN(count)
		side := random.IntN(2)
		targets = append(targets, fmt.Sprintf("(%d, %s, %d, 0)", id, key(n), side))
		if hit := has[n] && n%50 != 0; id%10 == 0 {
			continue
		} else if matched[[2]int{n, side}] = hit; hit && n%7 != 0 {
			want = append(want, fmt.Sprint(id, ",", n*(1-2*side)))
		} else if !hit {
			want = append(want, fmt.Sprint(id, ",", 1))
		}
	}
	for n := range has {
		for side := range 2 {
			if !matched[[2]int{n, side}] {
				want = append(want, fmt.Sprint("-1,", n*(1-2*side)))
			}
		}
	}
	slices.Sort(want)
	for _, memory := range []int64{64 << 20, 20 << 10} {
		warehouse := filepath.Join(t.TempDir(), "warehouse")
		sqltest.Run(warehouse, "CREATE TABLE t (id INT, k STRING, side INT, n INT) WITH ("+sqltest.Evolving+vectors+`, 'target-file-row-num' = '700');
			CREATE TABLE s (k STRING, side INT, n INT); INSERT INTO s VALUES `+strings.Join(sources, ",")+"; INSERT INTO t VALUES "+strings.Join(targets, ",")+
			"; DELETE FROM t WHERE id % 10 = 0")
		r := &command.Runner{Options: sqltest.Options(), Out: io.Discard}
		r.MemoryBytes = memory
		err := r.Run(t.Context(), sqltest.Plan(warehouse, "MERGE INTO t USING s ON s.k = t.k WHEN MATCHED THEN UPDATE SET n = 5"))
		if err == nil || !strings.Contains(err.Error(), "more than one source row") {
			t.Errorf("with %d bytes, two rows for one give %v", memory, err)
		}
		if err := r.Run(t.Context(), sqltest.Plan(warehouse, `MERGE INTO t USING s ON s.k = t.k AND t.side + s.side <> 1 WHEN MATCHED AND s.n % 7 = 0 THEN DELETE
			WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT MATCHED THEN INSERT VALUES (-1, k, side, n) WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = 1`)); err != nil {
			t.Fatal(err)
		}
		if got := slices.Sorted(strings.FieldsSeq(sqltest.Run(warehouse, "SELECT id, n FROM t"))); !slices.Equal(got, want) {
			t.Errorf("with %d bytes, the table has %d rows and should have %d, or they differ", memory, len(got), len(want))
		}
		err = r.Run(t.Context(), sqltest.Plan(warehouse, "MERGE INTO t USING s ON s.n > t.id + 100000 WHEN MATCHED THEN DELETE"))
		if spills := memory < 1<<20; spills != (err != nil && strings.Contains(err.Error(), "does not fit in half of --memory")) {
			t.Errorf("with %d bytes, a join without a key gives %v", memory, err)
		}
	}
}
