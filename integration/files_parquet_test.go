package integration

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

func TestParquetFilesAreASource(t *testing.T) {
	t.Parallel()
	type row struct {
		ID    uint32                `parquet:"id"`
		Tags  []string              `parquet:"tags"`
		At    time.Time             `parquet:"at,timestamp(nanosecond)"`
		Inner *struct{ B, A int64 } `parquet:"inner"`
	}
	l := newLake(t)
	write := func(name string, from, count int) {
		rows := make([]row, count)
		for i := range rows {
			rows[i] = row{ID: uint32(from + i), Tags: []string{"a", "b"}[:i%3], At: time.Unix(int64(i), 1e6)}
		}
		rows[0].Inner = &struct{ B, A int64 }{1, 2}
		l.must(parquet.WriteFile(l.write(name, ""), rows, parquet.MaxRowsPerRowGroup(3000)))
	}
	source := func(columns string) string {
		return "CREATE TABLE files (" + columns + ") " + fileSource("in", "parquet") + ";"
	}
	job := func(expression string) string {
		return l.write("job.sql",
			"CREATE TABLE t (id BIGINT, tags INT, `at` TIMESTAMP(3), a BIGINT, absent INT)"+withDataEvolution+
				source("id BIGINT, tags ARRAY<STRING>, `at` TIMESTAMP(3), `inner` ROW<A BIGINT>")+
				"INSERT INTO t SELECT "+expression+", CARDINALITY(tags), `at`, `inner`.A, CAST(NULL AS INT) FROM files")
	}
	write("in/1.parquet", 0, 10_000)
	// The job fails in the middle of a row group. The next run must go on from that row.
	l.fails(1, []string{"run", job("id + 0 / (id - 7000)")}, "1.parquet, row 7001", "division by zero")
	l.expect("SELECT COUNT(*) FROM t", "7000")
	write("in/2.parquet", 10_000, 5)
	for range 2 {
		l.merger("run", job("id"))
	}
	l.merger("verify", "job.sql")
	l.expect("SELECT COUNT(*), SUM(id - _ROW_ID), SUM(tags), MAX(`at`), SUM(a), COUNT(absent) FROM t",
		"10005,0,10003,1970-01-01T02:46:39.001,4,0")
	l.expect(source("id BIGINT")+
		"MERGE INTO t USING files s ON t.id = s.id + 5 WHEN MATCHED THEN UPDATE SET absent = 1;"+
		"SELECT SUM(absent) FROM t", "10000")
	l.failsSQL(1, source("id INT")+"INSERT OVERWRITE t (id) SELECT id FROM files", "1.parquet",
		"column id is BIGINT, which INT cannot hold")
	write("in/2.parquet", 10_000, 6)
	l.fails(1, words("run job.sql"), "2.parquet has changed")
	l.write("in/0.parquet", "id,n\n1,2\n")
	l.failsSQL(1, source("id BIGINT")+"INSERT OVERWRITE t (id) SELECT id FROM files", "0.parquet")
}

func TestParquetColumnsAreMatchedByName(t *testing.T) {
	t.Parallel()
	type item struct{ Qty int32 }
	type row struct {
		ID    int32
		Text  []byte
		Items []item `parquet:"Items,list"`
		Bare  []item
		Ends  int64 `parquet:"ends,timestamp(millisecond)"`
	}
	l := newLake(t)
	rows := []row{{1, []byte("\xff"), []item{{5}}, []item{{6}}, 1 << 62}}
	l.must(parquet.WriteFile(l.write("in/a.parquet", ""), rows))
	query := func(columns, outputs string) string {
		return "CREATE TABLE s (" + columns + ") " + fileSource("in", "parquet") + ";" +
			loadAndShow("a INT, b INT, c INT", outputs)
	}
	const otherCases = "id INT, items ARRAY<ROW<qty INT>>, bare ARRAY<ROW<QTY INT>>"
	l.expect(query(otherCases, "id, items[1].qty, bare[1].QTY"), "1,5,6")
	l.failsSQL(1, query("id INT, caption STRING", "1, 2, 3"), "no file of", "the column caption")
	l.failsSQL(1, query("items ARRAY<ROW<qty INT, price INT>>", "1, 2, 3"), "the column items.price")
	l.failsSQL(1, query("`text` STRING", "1, 2, 3"), "a.parquet, row 1", "field text", "not UTF-8")
	l.failsSQL(1, query("ends TIMESTAMP(6)", "1, 2, 3"), "field ends", "outside the years")

	l.must(parquet.WriteFile(l.write("in/b.parquet", ""), []struct{ ID, Caption int32 }{{2, 7}}))
	l.expect(query("id INT, caption INT", "id, caption, 0"), "1,,0 2,7,0")
	l.failsSQL(1, query("caption INT", "1, 2, 3"), "a.parquet has none of the source's columns")
}

func TestParquetFilesWithOneFooterAreToldApart(t *testing.T) {
	t.Parallel()
	type row struct{ ID, N int32 }
	l := newLake(t)
	l.folderJob(sumTable("t"), "parquet", "")
	l.must(parquet.WriteFile(l.write("in/a.parquet", ""), []row{{1, 1}, {2, 2}}))
	l.runGives("1,1 2,2")
	l.renameFile("in/a.parquet", "in/b.parquet")
	l.runGives("1,1 2,2")
	l.renameFile("in/b.parquet", "in/c.parquet")
	l.must(parquet.WriteFile(filepath.Join(l.dir, "in/c.parquet"), []row{{1, 2}, {2, 1}}))
	l.runGives("1,3 2,3")
}
