package output

import (
	"slices"
	"strings"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

var (
	idField   = schema.Field{Name: "id", Type: schema.Type{Kind: schema.Int}}
	nameField = schema.Field{Name: "name", Type: value.StringType}
	null      = value.Value{}
)

// printed returns the whole output for some rows.
func printed(t *testing.T, format Format, fields schema.Fields, rows ...[]value.Value) string {
	t.Helper()
	var out strings.Builder
	p := NewPrinter(&out, format, fields)
	for _, row := range rows {
		if err := p.Print(row); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.Finish(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEachFormatPrintsRows(t *testing.T) {
	rows := [][]value.Value{{value.Int(7), value.Text("Ann")}, {value.Int(-100), null}}
	for format, want := range map[Format]string{
		JSONL:  `{"id":7,"name":"Ann"}` + "\n" + `{"id":-100,"name":null}` + "\n",
		CSV:    "id,name\n7,Ann\n-100,\n",
		RawCSV: "id,name\n7,Ann\n-100,\n",
		Table: "" +
			"+------+------+\n" +
			"|   id | name |\n" +
			"+------+------+\n" +
			"|    7 | Ann  |\n" +
			"| -100 | NULL |\n" +
			"+------+------+\n" +
			"2 rows\n",
	} {
		if got := printed(t, format, schema.Fields{idField, nameField}, rows...); got != want {
			t.Errorf("%s prints:\n%s\nwant:\n%s", format, got, want)
		}
	}
}

func TestStringsInCSV(t *testing.T) {
	for _, c := range []struct{ name, text, wantCSV, wantRawCSV string }{
		{"an empty string is quoted, unlike null", "", `""`, `""`},
		{"a comma is quoted", "a,b", `"a,b"`, `"a,b"`},
		{"a semicolon is quoted", "a;b", `"a;b"`, `"a;b"`},
		{"a quote is doubled", `a"b`, `"a""b"`, `"a""b"`},
		{"a formula is defused", "=1+1", "'=1+1", "=1+1"},
		{"a formula after spaces is defused", " @SUM(A1)", "' @SUM(A1)", " @SUM(A1)"},
		{"a signed number is not a formula", "-1.5", "-1.5", "-1.5"},
	} {
		for format, want := range map[Format]string{CSV: c.wantCSV, RawCSV: c.wantRawCSV} {
			got := printed(t, format, schema.Fields{nameField}, []value.Value{value.Text(c.text)})
			if got != "name\n"+want+"\n" {
				t.Errorf("%s: %s prints %q, want the cell %s", c.name, format, got, want)
			}
		}
	}
}

func TestATableAlignsWideCharactersAndCellsOfSeveralLines(t *testing.T) {
	got := printed(t, Table, schema.Fields{idField, nameField}, []value.Value{value.Int(1), value.Text("杭州市\nZJ")})
	const want = "" +
		"+----+--------+\n" +
		"| id | name   |\n" +
		"+----+--------+\n" +
		"|  1 | 杭州市 |\n" +
		"|    | ZJ     |\n" +
		"+----+--------+\n" +
		"1 row\n"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestEachPageOfATableHasAHeader(t *testing.T) {
	for rowCount, wantHeaders := range map[int]int{0: 1, pageRows: 1, pageRows + 1: 2} {
		rows := slices.Repeat([][]value.Value{{value.Int(1)}}, rowCount)
		if got := strings.Count(printed(t, Table, schema.Fields{idField}, rows...), "| id |"); got != wantHeaders {
			t.Errorf("%d rows have %d headers, want %d", rowCount, got, wantHeaders)
		}
	}
}

func TestPrintableEscapesWhatATerminalWouldActOn(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"letters and line feeds stay", "größe\n", "größe\n"},
		{"an escape sequence", "\x1b[2J", `\x1b[2J`},
		{"a carriage return", "a\rb", `a\rb`},
		{"a right-to-left override", "\u202eab", `\u202eab`},
	} {
		if got := Printable(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
