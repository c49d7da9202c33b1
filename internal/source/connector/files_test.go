package connector

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/internal/source"
)

// readFile writes text to the source's only file. It then reads the file from the given positions, or from the start if
// there are none, and calls visit with each batch.
func (r *recorder) readFile(t *testing.T, text string, from []source.Position, visit func(*source.Batch) error) error {
	t.Helper()
	if err := os.WriteFile(r.Source.String(), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := r.Source.Open(source.Runtime{Log: zap.NewNop()})
	if err != nil {
		return err
	}
	starts, err := files.Resolve(t.Context(), from, from == nil)
	if err != nil {
		return err
	}
	return files.Read(t.Context(), starts, visit)
}

func (r *recorder) decodeBatch(batch *source.Batch) error {
	for i := range batch.Records {
		if err := r.Read(&batch.End.Stream, &batch.Records[i]); err != nil {
			return fmt.Errorf("line %d: %w", batch.Records[i].Offset, err)
		}
	}
	return nil
}

func newFileRecorder(t *testing.T, columns, format string) *recorder {
	return newRecorder(t, columns, "connector=filesystem path="+filepath.Join(t.TempDir(), "in")+" format="+format)
}

func TestCSVFilesAsPeopleSaveThem(t *testing.T) {
	const (
		typed, typedRow = "id INT, name STRING, qty INT", `+I1,"Ann",5`
		text, textRow   = "id STRING, name STRING, city STRING", `+I"A1","Ann","Oslo"`
	)
	for _, c := range []struct{ columns, file, want string }{
		{typed, "1,Ann,5", typedRow},
		{typed, "1,,\n2,\"\", \n", `+I1,"",null +I2,"",null`},
		{typed, "QTY,note,Name,id\n5,x,Ann,1\n", typedRow},
		{typed, "id\tname\tqty\n1\tAnn\t5\n", typedRow},
		{typed, "id|name|qty|\n1|Ann|5|\n|||\n", typedRow},
		{typed, "sep=;\n1;Ann;5\n", typedRow},
		{typed, "id;name;qty\r1;\"A\rnn\";5\r", `+I1,"A\rnn",5`},
		{typed, "Stock,,\nMade by,Bob,\nWho,Who,How many\nid,name,qty\n1,Ann,5\n", typedRow},
		{typed, "1,Ann,5\n\ufeffid,name,qty\n1,Ann,5\n", typedRow + " " + typedRow},
		{typed, "1,name,5\n", `+I1,"name",5`},
		{typed, "id, name, qty\n1, \"Lee,\nAnn\", 5\n", `+I1,"Lee,\nAnn",5`},
		{typed, "id,name,qty\n1, Ann ,5\n", `+I1," Ann ",5`},
		{typed, "id,ID,name,qty\n1,2,Ann,5\n", typedRow},
		{typed, "7,,\nqty,name,id\n5,Ann,1\n", "!line 1: \"7,,\" stands above the header"},
		{typed, "x,Bob,7\nid,name,qty\n", "!could be a title or data"},
		{typed, "id,name,qty\n1,Ann,5\nqty,name,id\n5,Ann,1\n", "!line 3: the line is a header whose columns differ"},
		{typed, "id,name,qty,qty\n", "!names the column qty twice"},
		{typed, "id,qty\n1,5\n", "!lacks the source's column name"},
		{typed, "1;Ann;5\n", `!separated by ";"`},
		{typed, "1,Ann,5,5\n", "!decimal or thousands comma"},
		{typed, "1,Ann\n", "!a column is missing"},
		{text, "\n,,\nid,name,city\n,,\nA1,Ann,Oslo\n  \n\"\",\"\",\"\"\n", textRow},
		{text, "Customers\nid,name,city\nA1,Ann,Oslo\nID,NAME,CITY\n", textRow},
		{text, "Made by,Bob,\n,,\ncity;id;name\nOslo;A1;Ann\n", textRow},
		{text, "A1, Ann, Oslo\n", textRow},
		{text, "A1, Ann, Oslo\nB2,Bob,Rome\n", `+I"A1"," Ann"," Oslo" +I"B2","Bob","Rome"`},
		{text, "A1,Ann,Oslo\nB2,name,Rome\n", textRow + ` +I"B2","name","Rome"`},
		{text, "id,name,city,note\n,,,x\n", `+I"","",""`},
		{text, "B2,Bob,Rome\nid,name,city\nA1,Ann,Oslo\n", "!could be a title or data"},
		{text, "Customers,,\nid,town,full_name\nA1,Oslo,Ann\n", "!line 2: the header has"},
		{"word STRING", "word\na\nword\n\"\"\n", `+I"a" +I"word" +I""`},
		{"word STRING", "a\nword\nb\n", `+I"a" +I"word" +I"b"`},
		{"word STRING", "a\nb; word\n", "!could be a title or data"},
		{"word STRING", "a\nb\n\nword\n", "!could be a title or data"},
		{"word STRING", "Words\n\nword\nb\n", `+I"b"`},
	} {
		r := newFileRecorder(t, c.columns, "csv")
		r.expect(t, c.file, r.readFile(t, c.file, nil, r.decodeBatch), c.want)
	}
}

func TestAHeaderBelowCommittedRowsStopsTheJob(t *testing.T) {
	const file = "\ufeffCustomers,\n,\nid,name\n1,Ann\n"
	for _, c := range []struct{ columns, unread, want string }{
		{"id STRING, name STRING", "\n,\nid", "!turn out to be titles"},
		{"id STRING, name STRING", "id,name", "!turn out to be titles"},
		{"id STRING, name STRING", "\n1,Ann", `+I"1","Ann"`},
		{"id INT, name STRING", "id,name", `+I1,"Ann"`}, // The title was read as a bad record, not as a row.
	} {
		r := newFileRecorder(t, c.columns, "csv")
		var stored []source.Position
		first, _, _ := strings.Cut(file, c.unread)
		err := r.readFile(t, first, nil, func(batch *source.Batch) error {
			stored = []source.Position{batch.End}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		r.expect(t, first, r.readFile(t, file, stored, r.decodeBatch), c.want)
	}
}

func TestJSONFilesAsToolsIndentThem(t *testing.T) {
	for _, file := range []string{
		"{\"a\":1}\n\n{\"a\":2}",
		"{\n  \"a\": 1,\n  \"b\": \"}\\\"\"\n}\n{\n  \"a\": 2\n}\n",
		"{\r\n\"a\": 1,\r\n\"b\": [\r\n{\r\n}\r\n]\r\n}\r\n{\"a\":\r\n  2}\r\n",
		"[\n  {\n    \"a\": 1,\n    \"b\": [\n      1\n    ]\n  },\n  {\n    \"a\": 2\n  }\n]",
		"[\n{\"a\":1},\n{\"a\":2}]\n",
		"[\n  {\"a\":1}\n  ,{\"a\":2}\n]\n[\n]\n",
		"[{\n  \"a\": 1\n}, {\n  \"a\": 2\n}]\n",
		"[{\"a\":1},\n{\"a\":2}]\n",
	} {
		r := newFileRecorder(t, "a INT", "json")
		r.expect(t, file, r.readFile(t, file, nil, r.decodeBatch), "+I1 +I2")
	}
}

func TestABrokenJSONLineSparesTheNext(t *testing.T) {
	for _, broken := range []string{`{"a":`, `{"b":[1,`, `{"b":"x`, `{`, `[1`, `}`} {
		r := newFileRecorder(t, "a INT", "json json.ignore-parse-errors=true")
		r.expect(t, broken, r.readFile(t, broken+"\n{\"a\":1}\n{\"a\":2}\n", nil, r.decodeBatch), "ignored +I1 +I2")
	}
}

// FuzzResume checks that reading from the position before any record gives exactly that record and those after it.
func FuzzResume(f *testing.F) {
	f.Add("\ufeffTitle\r\n\r\nb; a\r\n\"x\ny\"; 1\r\n;\r\nz; 2")
	f.Add("sep=|\n1|a\r2|\"b\n")
	f.Add("[\n {\n  \"a\": 1\n },\n {\"a\": \"]\"}\n]\n")
	f.Add("{\"a\":\n{\"a\":1}\n{\n \"a\": 2\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []string{"csv", "json"} {
			r := newFileRecorder(t, "a INT, b STRING", format)
			var starts []source.Position
			read := func(stored []source.Position) (records []string) {
				_ = r.readFile(t, text, stored, func(batch *source.Batch) error {
					for i, record := range batch.Records {
						records = append(records, fmt.Sprint(record.Offset, record.Header, string(record.Value)))
						starts = append(starts, batch.Before(i))
					}
					_ = r.decodeBatch(batch) // Errors are fine here; decoding only must not panic.
					return nil
				})
				return records
			}
			all := read(nil)
			for i, start := range slices.Clone(starts[:min(len(starts), 5)]) {
				if rest := read([]source.Position{start}); !slices.Equal(rest, all[i:]) {
					t.Fatalf("from %+v:\n%s\nwant:\n%s", start, strings.Join(rest, "\n"), strings.Join(all[i:], "\n"))
				}
			}
		}
	})
}

func TestAPositionThatCountsAByteOrderMarkGoesOn(t *testing.T) {
	r := newFileRecorder(t, "a INT", "csv")
	stream := source.Stream{Path: r.Source.String()}
	stored := source.Position{Stream: stream, Offset: 3, Bytes: 7, Hash: "109cecde7986b690"}
	r.expect(t, "the rest", r.readFile(t, "\ufeffa\r\n1\r\n2\r\n", []source.Position{stored}, r.decodeBatch), "+I2")
}
