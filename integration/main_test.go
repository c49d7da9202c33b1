// Package integration tests merger through its binary. The tests with the build tag interop also need Java and Python.
package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/peer"
	// It imports nearly all of the binary's code, so that a change there is not answered from Go's test cache.
	_ "merger/internal/command/demo"
)

var binary string

var patience = flag.Duration("patience", 2*time.Minute, "how long a test waits for what must happen")

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "merger-test-")
	if err == nil {
		binary, err = peer.Build(context.Background(), folder)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	m.Run()
}

// lake is a working directory with a warehouse and a state directory.
type lake struct {
	*testing.T
	dir, warehouse, state string
	env                   []string
}

func newLake(t *testing.T) *lake {
	dir := t.TempDir()
	l := &lake{T: t, dir: dir, warehouse: filepath.Join(dir, "warehouse"), state: filepath.Join(dir, "state")}
	l.env = []string{"WAREHOUSE=" + l.warehouse, "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"}
	return l
}

func (l *lake) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lake) write(name, text string) string {
	path := filepath.Join(l.dir, name)
	l.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
	return path
}

func (l *lake) command(args ...string) *exec.Cmd {
	args = append(args, "--warehouse", l.warehouse)
	if args[0] == "run" {
		args = append(args, "--state-dir", l.state)
	}
	ctx, cancel := context.WithTimeout(l.Context(), 5*time.Minute)
	l.Cleanup(cancel)
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir = l.dir
	command.Env = append(os.Environ(), l.env...)
	return command
}

// merger runs a command that must succeed.
func (l *lake) merger(args ...string) string {
	l.Helper()
	out, err := peer.Output(l.command(args...))
	l.must(err)
	return out
}

// fails runs a command that must exit with a status and say each of the phrases, in any case.
func (l *lake) fails(status int, args []string, phrases ...string) {
	l.Helper()
	_, err := peer.Output(l.command(args...))
	l.failed(err, status, phrases...)
}

// failed takes any status but 0 if given none.
func (l *lake) failed(err error, status int, phrases ...string) {
	l.Helper()
	if exit, is := errors.AsType[*exec.ExitError](err); !is || (status != 0 && exit.ExitCode() != status) || strings.Contains(err.Error(), "goroutine ") {
		l.Fatalf("want exit status %d, got %v", status, err)
	}
	if strings.Contains(err.Error(), password) || strings.Contains(err.Error(), accessKey) {
		l.Errorf("the error shows a secret: %v", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(phrase)) {
			l.Errorf("the error lacks %q: %v", phrase, err)
		}
	}
}

func tableFolder(warehouse, table string) string {
	return filepath.Join(warehouse, "default.db", table)
}

func words(text string) []string { return strings.Fields(text) }

func lines(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == '\n' })
}

func (l *lake) sql(text string) []string {
	l.Helper()
	return lines(l.merger("sql", "--output", "jsonl", text))
}

// expect compares a query's rows, as CSV without its header and with spaces between the rows.
func (l *lake) expect(query, want string) {
	l.Helper()
	if got := l.csv(query); got != want {
		l.Errorf("%s\n got: %s\nwant: %s", query, got, want)
	}
}

func (l *lake) csv(query string) string {
	l.Helper()
	return strings.Join(lines(l.merger("sql", "--output", "csv", query))[1:], " ")
}

func (l *lake) counted(answers [][]string, want int) [][]string {
	l.Helper()
	if len(answers) != want {
		l.Fatalf("got %d answers to %d requests", len(answers), want)
	}
	return answers
}

// queries returns merger's answer to each query.
func (l *lake) queries(queries []string) [][]string {
	l.Helper()
	const separator = ";\nSELECT TRUE AS `end`;\n"
	script := l.write("queries.sql", strings.Join(queries, separator)+separator)
	return l.counted(peer.Answers(l.merger("sql", "--output", "jsonl", "-f", script)), len(queries))
}

func (l *lake) eventually(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("gave up waiting for %s", what)
		}
	}
}

// running is a job in the background.
type running struct {
	*exec.Cmd
	logFile string
}

func (l *lake) launchCommand(command *exec.Cmd) *running {
	logFile, err := os.CreateTemp(l.dir, "log-")
	l.must(err)
	defer logFile.Close()
	r := &running{command, logFile.Name()}
	r.Stderr = logFile
	l.must(r.Start())
	l.Cleanup(func() {
		if text := r.log(); l.Failed() && text != "" {
			l.Logf("the log of process %d ends with:\n%s", r.Process.Pid, text[max(0, len(text)-3000):])
		}
	})
	return r
}

func (l *lake) launch(args ...string) *running { return l.launchCommand(l.command(args...)) }

// start is launch that waits for the job to start, or to fail.
func (l *lake) start(args ...string) *running {
	r := l.launch(args...)
	l.eventually("the job to start", func() bool { return strings.Contains(r.log(), "started") || strings.Contains(r.log(), "merger:") })
	return r
}

func (r *running) log() string {
	text, _ := os.ReadFile(r.logFile)
	return string(text)
}

func (r *running) wait() error {
	if err := r.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, r.log())
	}
	return nil
}

func (r *running) signal(s os.Signal) error {
	_ = r.Process.Signal(s) // If it has ended, wait says how.
	return r.wait()
}

func parse(line string) (v any) {
	decoder := json.NewDecoder(bytes.NewReader([]byte(line)))
	decoder.UseNumber()
	if decoder.Decode(&v) != nil {
		return line
	}
	return v
}

// canonical spells numbers by value and objects in the order of their names.
func canonical(v any) string {
	var parts []string
	switch v := v.(type) {
	case json.Number:
		n, _ := new(big.Rat).SetString(string(v))
		return n.RatString()
	case []any:
		for _, element := range v {
			parts = append(parts, canonical(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for name, member := range v {
			parts = append(parts, name+":"+canonical(member))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprintf("%#v", v)
}

// sameRows compares JSON lines in any order.
func sameRows(t *testing.T, what string, got, want []string) bool {
	t.Helper()
	spelt := map[string]int{}
	balance := map[string]int{}
	for _, line := range got {
		spelt[line]++
	}
	for _, line := range want {
		spelt[line]--
	}
	for line, count := range spelt {
		if count != 0 {
			balance[canonical(parse(line))] += count
		}
	}
	var differences []string
	for row, count := range balance {
		if count != 0 {
			differences = append(differences, fmt.Sprintf("%s %+d", row, count))
		}
	}
	slices.Sort(differences)
	if len(differences) > 0 {
		t.Errorf("%s: %d rows are extra (+) or missing (-):\n%s", what, len(differences), strings.Join(differences[:min(4, len(differences))], "\n"))
	}
	return len(differences) == 0
}
