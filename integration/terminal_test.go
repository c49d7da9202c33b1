package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"merger/integration/internal/peer"
)

// terminal is a merger process that runs in a pseudo-terminal, as if a person were typing at it.
type terminal struct {
	*lake
	*exec.Cmd
	// keys takes what the person types.
	keys *os.File

	mu sync.Mutex
	// screen holds the output that the method sees has not yet returned.
	screen string
}

func (l *lake) atTerminal(args ...string) *terminal {
	t := &terminal{lake: l, Cmd: l.command(args...)}
	t.Env = append(t.Env, "TERM=xterm", "HOME="+l.dir, "XDG_CACHE_HOME="+l.state)
	var err error
	t.keys, err = pty.StartWithSize(t.Cmd, &pty.Winsize{Rows: 40, Cols: 200})
	l.must(err)
	l.Cleanup(func() { _ = t.keys.Close() })
	go func() {
		buffer := make([]byte, 4096)
		for {
			n, err := t.keys.Read(buffer)
			t.mu.Lock()
			t.screen += strings.ReplaceAll(string(buffer[:n]), "\r", "")
			t.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return t
}

// sees waits until the process prints a text. It returns the output from the previous call up to the end of that text.
func (t *terminal) sees(text string) (shown string) {
	t.Helper()
	t.eventually(text, func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		before, after, found := strings.Cut(t.screen, text)
		if found {
			shown = before + text
			t.screen = after
		}
		return found
	})
	return shown
}

// types waits for the prompt, types keys, and then calls sees with the expected answer.
func (t *terminal) types(keys, answer string) string {
	t.Helper()
	t.sees("merger> ")
	_, err := t.keys.WriteString(keys)
	t.must(err)
	return t.sees(answer)
}

func TestPrompt(t *testing.T) {
	t.Parallel()
	// These are the escape sequences of two arrow keys.
	const up, left = "\x1b[A", "\x1b[D"
	l := newLake(t)
	s := l.atTerminal("sql")
	l.expectParts(s.types("SELECT '杭州' AS city, 1 AS n UNION ALL SELECT 'Oslo!', 22;\r", "2 rows"),
		"| 杭州  |  1 |\n| Oslo! | 22 |")
	s.types("SELECT 4 // half;\r", "-> ")
	_, err := s.keys.WriteString("+ 1 AS n;\r")
	l.must(err)
	s.sees("| 5 |")
	s.types("SELECT 'a' AS password;\r", "1 row")
	s.types("DROP half a thought\x03", "^C")
	s.types("SELEKT 1;\r", "did you mean")
	s.types("quit\r", "\n")
	l.must(s.Wait())

	s = l.atTerminal("sql")
	s.types(up+up+strings.Repeat(left, len(" AS n;"))+"00\r", "| 104 |")
	s.types("\x04", "")
	l.must(s.Wait())
}

func TestOutputEscapesFormulasAndControlCharacters(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("e.jsonl",
		`{"v":"=1+2"}`, `{"v":"-5"}`, `{"v":" @A1"}`, `{"v":"a;=1"}`, `{"v":"\u001b[2J\u009b\u202e"}`)
	l.sql("CREATE TABLE t (v STRING);" +
		"CREATE TEMPORARY TABLE e (v STRING) " + fileSource("e.jsonl", "json") + ";" +
		"INSERT OVERWRITE t SELECT * FROM e")
	const query = "SELECT v AS `=v`, -1 AS n FROM t"
	l.expectParts(l.merger("sql", "--output", "csv", query), "'=v,n\n'=1+2,-1\n-5,-1\n' @A1,-1\n\"a;=1\",-1\n")
	l.expectParts(l.merger("sql", "--output", "raw-csv", query), "=v,n\n=1+2,-1\n-5,-1\n @A1,-1\n", "\x1b[2J")
	// At a terminal, no output format may pass control characters through. Each case reads up to the text in last.
	for _, c := range []struct{ format, query, last string }{
		{"table", query, "5 rows"},
		{"raw-csv", query, `202e,-1`},
		{"jsonl", query, `202e","n":-1}`},
		{"csv", "SELECT `\x1b[2J\u009b\u202e` FROM t", "202e"},
	} {
		s := l.atTerminal("sql", "--output", c.format, c.query)
		shown := s.sees(c.last)
		if strings.ContainsAny(shown, "\x1b\u009b\u202e") {
			t.Errorf("--output %s sends a terminal %q", c.format, shown)
		}
		_ = s.Wait()
	}
}

func TestCommandsHaveJSONOutputAndHelp(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	out, err := peer.Output(exec.CommandContext(t.Context(), binary, "version", "--output", "jsonl"))
	var release struct{ Version, Platform string }
	l.must(err)
	if json.Unmarshal([]byte(out), &release) != nil || release.Version == "" ||
		!strings.Contains(release.Platform, "/") {
		t.Error(out)
	}
	job := l.sumJob(filepath.Base(l.write("s.csv", "1,2\n")))
	sameRows(t, "check", lines(l.merger("check", job, "--output", "jsonl")), []string{
		`{"table":"default.t","column":"id","type":"INT","merged_as":"key","fed_by":["s"]}`,
		`{"table":"default.t","column":"n","type":"INT","merged_as":"sum","fed_by":["s"]}`,
	})
	for _, name := range words("demo init check run sql explain offsets replay verify adopt version") {
		help, err := peer.Output(exec.CommandContext(t.Context(), binary, name, "--help"))
		l.must(err)
		l.expectParts(help, "Examples:\n  merger "+name)
		l.expectParts(l.page("docs/reference/commands.md"), "| `merger "+name)
	}
}
