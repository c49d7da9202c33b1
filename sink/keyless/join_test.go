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

// mergeData is the rows of a target and a source table, and the target's rows after mergeStatement.
type mergeData struct {
	// targets are the VALUES of the table t (id, k, side, n). Some keys k occur several times.
	targets []string
	// sources are the VALUES of the table s (k, side, n). Each key occurs twice, once with each side.
	sources []string
	// want holds "id,n" for each row, sorted.
	want []string
}

const mergeStatement = `
	MERGE INTO t USING s ON s.k = t.k AND t.side + s.side <> 1
	WHEN MATCHED AND s.n % 7 = 0 THEN DELETE
	WHEN MATCHED THEN UPDATE SET n = s.n
	WHEN NOT MATCHED THEN INSERT VALUES (-1, k, side, n)
	WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = 1`

func drawMergeData() mergeData {
	const count = 3000
	random := rand.New(rand.NewPCG(1, 2))
	isNullKey := func(number int) bool { return number%50 == 0 }
	key := func(number int) string {
		if isNullKey(number) {
			return "CAST(NULL AS STRING)"
		}
		return fmt.Sprintf("'%s%d'", strings.Repeat("long ", number%4), number)
	}
	sourceValue := func(number, side int) int { return number * (1 - 2*side) }

	var data mergeData
	inSource := map[int]bool{}
	for _, number := range random.Perm(count)[:count*2/3] {
		inSource[number] = true
		for side := range 2 {
			row := fmt.Sprintf("(%s, %d, %d)", key(number), side, sourceValue(number, side))
			data.sources = append(data.sources, row)
		}
	}
	matched := map[[2]int]bool{}
	for id := range count {
		number := random.IntN(count)
		side := random.IntN(2)
		data.targets = append(data.targets, fmt.Sprintf("(%d, %s, %d, 0)", id, key(number), side))
		if id%10 == 0 {
			continue // The test deletes these rows before the MERGE.
		}
		matches := inSource[number] && !isNullKey(number)
		matched[[2]int{number, side}] = matches
		switch {
		case !matches:
			data.want = append(data.want, fmt.Sprint(id, ",", 1))
		case number%7 != 0:
			data.want = append(data.want, fmt.Sprint(id, ",", sourceValue(number, side)))
		}
	}
	for number := range inSource {
		for side := range 2 {
			if !matched[[2]int{number, side}] {
				data.want = append(data.want, fmt.Sprint("-1,", sourceValue(number, side)))
			}
		}
	}
	slices.Sort(data.want)
	return data
}

// With 20 kB of memory, the source, the target's keys and the joined pairs are each spilled to disk many times.
func TestMergeIsTheSameInMemoryAndOnDisk(t *testing.T) {
	data := drawMergeData()
	for _, memory := range []int64{64 << 20, 20 << 10} {
		warehouse := filepath.Join(t.TempDir(), "warehouse")
		sqltest.Run(warehouse, `
			CREATE TABLE t (id INT, k STRING, side INT, n INT) WITH (
				`+sqltest.Evolving+deletionVectors+`, 'target-file-row-num' = '700');
			CREATE TABLE s (k STRING, side INT, n INT);
			INSERT INTO s VALUES `+strings.Join(data.sources, ",")+`;
			INSERT INTO t VALUES `+strings.Join(data.targets, ",")+`;
			DELETE FROM t WHERE id % 10 = 0`)
		runner := &command.Runner{Options: sqltest.Options(), Out: io.Discard}
		runner.MemoryBytes = memory
		run := func(text string) error { return runner.Run(t.Context(), sqltest.Plan(warehouse, text)) }

		err := run("MERGE INTO t USING s ON s.k = t.k WHEN MATCHED THEN UPDATE SET n = 5")
		if err == nil || !strings.Contains(err.Error(), "more than one source row") {
			t.Errorf("with %d bytes, two source rows for one target row give %v", memory, err)
		}

		if err := run(mergeStatement); err != nil {
			t.Fatal(err)
		}
		got := slices.Sorted(strings.FieldsSeq(sqltest.Run(warehouse, "SELECT id, n FROM t")))
		if !slices.Equal(got, data.want) {
			t.Errorf("with %d bytes, the table has %d rows and should have %d, or they differ",
				memory, len(got), len(data.want))
		}

		err = run("MERGE INTO t USING s ON s.n > t.id + 100000 WHEN MATCHED THEN DELETE")
		refused := err != nil && strings.Contains(err.Error(), "does not fit in half of --memory")
		if spills := memory < 1<<20; spills != refused {
			t.Errorf("with %d bytes, a join without a key gives %v", memory, err)
		}
	}
}
