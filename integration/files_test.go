package integration

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

// folderJob writes job.sql, with a job that reads the folder named "in" into the table t. The files have the columns id
// and n. The parameter table is the statement that creates t.
func (l *lake) folderJob(table, format, options string) string {
	source := "CREATE TABLE s (id INT, n INT) WITH ('connector' = 'filesystem', 'path' = 'in', " +
		"'format' = '" + format + "'" + strings.TrimSuffix(", "+options, ", ") + ");"
	return l.write("job.sql", table+source+"INSERT INTO t SELECT * FROM s")
}

const lastValueTable = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT);"

// runGives runs job.sql, and checks the rows of t.
func (l *lake) runGives(want string) {
	l.Helper()
	l.merger("run", "job.sql")
	l.expect("SELECT * FROM t ORDER BY id", want)
}

// loadAndShow returns statements that copy the outputs of the source s into a table with the given columns, and print
// that table.
func loadAndShow(columns, outputs string) string {
	return "CREATE TABLE IF NOT EXISTS loaded (" + columns + "); INSERT OVERWRITE loaded SELECT " + outputs +
		" FROM s; SELECT * FROM loaded"
}

// encodeAs returns a text encoded for a file name: compressed for .gz and .zst, and as UTF-16 for any other name.
func (l *lake) encodeAs(name, text string) string {
	var out bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch strings.ToLower(filepath.Ext(name)) {
	case ".gz":
		writer = gzip.NewWriter(&out)
	case ".zst":
		writer, err = zstd.NewWriter(&out)
	default:
		text, err = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
		l.must(err)
		return text
	}
	l.must(err)
	_, err = io.WriteString(writer, text)
	l.must(err)
	l.must(writer.Close())
	return out.String()
}

// A file that is renamed or compressed is not read again, but a second file with the same content is read.
func TestAFileIsKnownByItsContent(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.folderJob(sumTable("t"), "csv", "")
	l.write("in/events.csv", "id,n\n1,1\n1,2\n")
	l.runGives("1,3")

	l.renameFile("in/events.csv", "in/events-2026-01-31.csv")
	l.appendText("in/events-2026-01-31.csv", "1,4\n")
	l.runGives("1,7")

	const text = "id,n\n1,1\n1,2\n1,4\n"
	l.must(os.Remove(filepath.Join(l.dir, "in/events-2026-01-31.csv")))
	l.write("in/old/january.csv.gz", l.encodeAs(".gz", text))
	l.runGives("1,7")

	l.write("in/a-twin.csv", text)
	l.runGives("1,14")
	l.merger("verify", "job.sql")
}

func TestRotatedFilesKeepTheirOrderAndTheirDeadLetters(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.folderJob(lastValueTable, "csv", deadLetter)
	l.write("in/log", "1,1\n2,bad\n")
	l.runGives("1,1")

	l.appendText("in/log", "1,2\n3,2\n")
	l.renameFile("in/log", "in/log.1")
	l.write("in/log", "1,3\n2,worse\n")
	l.runGives("1,3 3,2")
	l.expect("SELECT CAST(`value` AS STRING) FROM t_dead_letters ORDER BY 1", `"2,bad" "2,worse"`)
	l.merger("verify", "job.sql")

	// The next rotation overwrites the oldest file. A table that is new to the job reads the files that are left.
	l.renameFile("in/log", "in/log.1")
	l.write("in/log", "4,4\n")
	l.appendText("job.sql", ";"+sumTable("u")+"INSERT INTO u SELECT * FROM s")
	for range 2 {
		l.runGives("1,3 3,2 4,4")
		l.expect("SELECT * FROM u ORDER BY id", "1,3 4,4")
	}
	l.sql("UPDATE t_dead_letters SET `value` = CAST('2,5' AS BYTES)")
	l.merger("replay", "job.sql", "--as-newest")
	l.expect("SELECT COUNT(*) FROM t_dead_letters", "0")
}

func TestWhichFilesAreReadAndInWhatOrder(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in/part-2.csv", "1,2\n")
	l.write("in/part-10.csv", "1,10\n")
	const passedOver = "part-2.csv~ part-2.csv.tmp part-3.csv.part x.CRDOWNLOAD #x.csv# ~$x.csv x.bak Thumbs.db .x _x"
	for _, name := range words(passedOver) {
		l.write("in/"+name, "2,1\n")
	}
	l.must(os.Symlink("part-2.csv", filepath.Join(l.dir, "in/zlatest.csv")))
	l.folderJob(lastValueTable, "csv", "")
	l.runGives("1,10")

	l.write("in/notes.txt", "no CSV")
	l.env = append(l.env, "HOME="+l.dir)
	query := func(path string) string {
		return "CREATE TABLE s (id INT, n INT) " + fileSource(path, "csv") + ";" + loadAndShow("n INT", "n")
	}
	l.expect(query("~/in/*.csv"), "2 10")
	l.expect(query("in/x.bak"), "1")
	l.failsSQL(1, query("in/*.json"), "no file matches the pattern")
}

func TestAMergeErrorCommitsNothingFromLaterFiles(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in/part-1.csv", "1,1\n")
	l.write("in/part-2.csv.gz", l.encodeAs(".gz", "n,id\n2,1\n2147483647,1\n"))
	l.write("in/part-10.csv", "2,4\n")
	l.fails(1, []string{"run", l.folderJob(sumTable("t"), "csv", "")}, "part-2.csv.gz, line 3", "overflow")
	l.expect("SELECT * FROM t", "1,3")
	l.write("in/part-2.csv.gz", l.encodeAs(".gz", "n,id\n2,1\n8,1\n"))
	l.runGives("1,11 2,4")
}

// A job reads a file whose last line is unfinished. When the rest of that line arrives, the job must take back the
// event that it made of the first part.
func TestAHalfWrittenLineIsAmended(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		table, format, options string
		// half is the file's text at the first run, and first is the table after that run.
		half, first string
		// rest is the text that is appended next, and second is the table after any later run.
		rest, second string
	}{
		"last value":  {lastValueTable, "csv", "", "1,10\n2,12", "1,10 2,12", "34\n3,1\n", "1,10 2,1234 3,1"},
		"sum":         {sumTable("t"), "csv", "", "2,1\n2,12", "2,13", "34", "2,1235"},
		"empty cell":  {lastValueTable, "csv", "", "id,n\n5,", "5,", "7\n", "5,7"},
		"dead letter": {sumTable("t"), "json", deadLetter, `{"id":1,"n":1`, "", "0}\n", "1,10"},
		"indented":    {sumTable("t"), "json", deadLetter, "{\n  \"id\": 1,\n", "", "  \"n\": 2\n}\n", "1,2"},
		"second row":  {sumTable("t"), "json", "", `{"id":1,"n":1}`, "1,1", `{"id":1,"n":2}` + "\n", "1,3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.folderJob(c.table, c.format, c.options)
			l.write("in/0", c.half)
			l.runGives(c.first)
			l.appendText("in/0", c.rest)
			l.appendText("job.sql", ";"+sumTable("late")+"INSERT INTO late SELECT 0, 1 FROM s")
			l.runGives(c.second)
			l.runGives(c.second)
			l.merger("verify", "job.sql")
			if c.options == deadLetter {
				l.expect(deadLettersQuery, "")
			}
		})
	}
}

func TestAHalfWrittenLineThatCannotBeTakenBackStopsTheJob(t *testing.T) {
	t.Parallel()
	const firstRowTable = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ('merge-engine' = 'first-row');"
	for _, c := range []struct{ table, header, cause string }{
		{firstRowTable, "id,n", "discard the retraction"},
		{lastValueTable, "n,id", "another key"},
	} {
		l := newLake(t)
		l.folderJob(c.table, "csv", deadLetter)
		l.write("in/0", c.header+"\n2,2")
		l.runGives("2,2")
		l.appendText("in/0", "34\n")
		l.fails(1, words("run job.sql"), "line 2", `only "2,2"`, c.cause)
		l.expect("SELECT * FROM t", "2,2")
	}
}

func TestALineWaitsForItsWriter(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells that a file is open for writing")
	}
	t.Parallel()
	l := newLake(t)
	l.folderJob(lastValueTable, "csv", "")
	writer, err := os.OpenFile(l.write("in/0", "1,10\n2,12"), os.O_WRONLY|os.O_APPEND, 0)
	l.must(err)
	l.runGives("1,10")
	_, err = writer.WriteString("34")
	l.must(err)
	l.must(writer.Close())
	l.runGives("1,10 2,1234")
}

func TestCompressedAndUTF16FilesGoOnAfterARestart(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.folderJob(sumTable("t"), "csv", "")
	names := words("in/a.csv.GZ in/b.zst in/utf16.csv")
	for _, step := range []struct{ text, rows string }{{"\ufeffn;id\r\n1;1\r\n", "1,3"}, {"10;1\r\n", "1,33"}} {
		for _, name := range names {
			l.appendText(name, l.encodeAs(name, step.text))
		}
		l.runGives(step.rows)
	}
	l.merger("verify", "job.sql")

	for _, name := range words("in/cut.gz in/cut.zst") {
		whole := l.encodeAs(name, strings.Repeat("1,1\n", 1000))
		path := l.write(name, whole[:len(whole)-2])
		l.fails(1, words("run job.sql"), name, "cut short")
		l.must(os.Remove(path))
	}
	l.write("in/unnamed", l.encodeAs(".gz", "1,1\n"))
	l.fails(1, words("run job.sql"), "must end in .gz")
	l.expect("SELECT * FROM t", "1,33")
}

func TestAnOverlongLineIsOneBadRecord(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in/0", "1,1\n"+strings.Repeat("7", 66<<20)+"\n1,2\n")
	l.fails(1, []string{"run", l.folderJob(sumTable("t"), "csv", "")}, "line 2", "longer than 64 MiB")
	l.folderJob(sumTable("t"), "csv", deadLetter)
	l.runGives("1,3")
	l.merger("replay", "job.sql")
	l.expect(deadLettersQuery, "2,decode")
}

func TestReplayAndStatementsUseTheCSVHeader(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in.csv", "Stock\n\nN; note; ID\n5; \"a;b\"; 1\n7 kg; c; 2\n")
	source := "CREATE TABLE s (id INT, n STRING) WITH ('connector' = 'filesystem', 'path' = 'in.csv', " +
		"'format' = 'csv', " + deadLetter + ");"
	l.write("job.sql", sumTable("t")+source+"INSERT INTO t SELECT id, CAST(n AS INT) FROM s")
	l.runGives("1,5")
	l.expect(deadLettersQuery, "5,query")
	l.write("job.sql", sumTable("t")+source+"INSERT INTO t SELECT id, CAST(REPLACE(n, ' kg', '') AS INT) FROM s")
	l.merger("replay", "job.sql")
	l.appendText("in.csv", "9; d; 3\n")
	l.runGives("1,5 2,7 3,9")
	l.merger("verify", "job.sql")
	l.expect(source+loadAndShow("id INT, n STRING", "*"), "1,5 2,7 kg 3,9")
}

func TestAnIndentedJSONArrayIsReadByElement(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.folderJob(sumTable("t"), "json", deadLetter)
	const array = "[\n  {\n    \"id\": 1,\n    \"n\": 1\n  },\n  {\n    \"id\": \"x\"\n  },\n  {\"id\": 1, \"n\": 2}\n"
	l.write("in/a.json", array)
	for range 2 {
		l.fails(1, words("run job.sql"), "a.json is cut short")
	}
	l.appendText("in/a.json", "]\n")
	l.runGives("1,3")
	l.expect(deadLettersQuery, "6,decode")
}
