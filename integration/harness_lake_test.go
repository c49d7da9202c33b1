package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/peer"
	"merger/integration/internal/scratch"
)

// password is the secret of every login in the tests. No error, log or stored file may contain it.
const password = "hunter2-secret"

// lake is the working directory of one test, with a warehouse and a state directory inside. Its methods run merger
// there, and report failures to the embedded test.
type lake struct {
	*testing.T
	// dir is the working directory of every command.
	dir string
	// warehouse is the value of --warehouse for every command.
	warehouse string
	// state is the value of --state-dir for merger run.
	state string
	// env holds extra environment variables for every command, as NAME=value.
	env []string
}

// newLake returns an empty lake. It is on a file system in memory if the machine has one, since waiting for fsync
// would otherwise double the time of a short run.
func newLake(t *testing.T) *lake { return newLakeIn(t, scratch.Folder(t)) }

// newLakeOnDisk returns an empty lake on an ordinary file system, for tests that write much or depend on real I/O.
func newLakeOnDisk(t *testing.T) *lake { return newLakeIn(t, t.TempDir()) }

func newLakeIn(t *testing.T, dir string) *lake {
	l := &lake{T: t, dir: dir, warehouse: filepath.Join(dir, "warehouse"), state: filepath.Join(dir, "state")}
	l.env = []string{"WAREHOUSE=" + l.warehouse, "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"}
	return l
}

// inSubtest returns a lake with the same directories that reports its failures to a subtest.
func (l *lake) inSubtest(t *testing.T) *lake {
	sub := *l
	sub.T = t
	sub.env = slices.Clone(l.env)
	return &sub
}

// must ends the test if err is not nil.
func (l *lake) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// command prepares a merger command that uses the lake's directories. The command is killed when the test ends.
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

// merger runs a command that must succeed, and returns its standard output.
func (l *lake) merger(args ...string) string {
	l.Helper()
	out, err := peer.Output(l.command(args...))
	l.must(err)
	return out
}

// fails runs a command that must fail. See failed for the meaning of status and phrases.
func (l *lake) fails(status int, args []string, phrases ...string) {
	l.Helper()
	_, err := peer.Output(l.command(args...))
	l.failed(err, status, phrases...)
}

// failsSQL runs statements that must fail. See failed for the meaning of status and phrases.
func (l *lake) failsSQL(status int, statements string, phrases ...string) {
	l.Helper()
	l.fails(status, []string{"sql", statements}, phrases...)
}

// failed checks the error of a command that has ended. The command must have exited with the given status; a status
// of 0 accepts any failure. Its message must contain each phrase, in any letter case, and neither a stack trace nor a
// secret.
func (l *lake) failed(err error, status int, phrases ...string) {
	l.Helper()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || (status != 0 && exit.ExitCode() != status) || strings.Contains(err.Error(), "goroutine ") {
		l.Fatalf("want exit status %d, got %v", status, err)
	}
	if containsSecret(err.Error()) {
		l.Errorf("the error shows a secret: %v", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(phrase)) {
			l.Errorf("the error lacks %q: %v", phrase, err)
		}
	}
}

func containsSecret(text string) bool {
	return strings.Contains(text, password) || strings.Contains(text, accessKey)
}

// sql runs statements, and returns the rows of their queries as JSON lines.
func (l *lake) sql(statements string) []string {
	l.Helper()
	return lines(l.merger("sql", "--output", "jsonl", statements))
}

// csv runs statements that end in a query, and returns its rows in the short form that tests compare: CSV without the
// header, with a space between rows. For example, "1,a 2," is the two rows (1, 'a') and (2, NULL).
func (l *lake) csv(query string) string {
	l.Helper()
	return strings.Join(lines(l.merger("sql", "--output", "csv", query))[1:], " ")
}

// expect checks that a query gives the wanted rows, in the short form that csv returns.
func (l *lake) expect(query, want string) {
	l.Helper()
	if got := l.csv(query); got != want {
		l.Errorf("%s\n got: %s\nwant: %s", query, got, want)
	}
}

// queries runs many queries in one process, and returns the rows of each query as JSON lines.
func (l *lake) queries(queries []string) [][]string {
	l.Helper()
	// The extra query prints {"end":true} after the rows of each query, which is how the tools of peer end an answer.
	const separator = ";\nSELECT TRUE AS `end`;\n"
	script := l.write(fmt.Sprintf("queries-%x.sql", rand.Uint64()), strings.Join(queries, separator)+separator)
	answers := peer.Answers(l.merger("sql", "--output", "jsonl", "-f", script))
	if len(answers) != len(queries) {
		l.Fatalf("got %d answers to %d queries", len(answers), len(queries))
	}
	return answers
}

// expectParts checks that a text contains each of the parts.
func (l *lake) expectParts(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.Errorf("there is no %s in\n%s", part, text)
		}
	}
}

// words splits a text at white space. Tests use it to write a list of strings, such as a command line, as one string.
func words(text string) []string { return strings.Fields(text) }

// lines returns the non-empty lines of a text.
func lines(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == '\n' })
}
