// Package peer drives integration/peer/peer, which runs real Kafka, SeaweedFS, Flink and Paimon, and builds merger for tests.
package peer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// moduleFolder is found at start-up, before a test can change the working directory.
var moduleFolder = findModuleFolder()

func findModuleFolder() string {
	modFile, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(err)
	}
	return filepath.Dir(string(modFile))
}

// Path returns a path below the integration folder.
func Path(name string) string {
	return filepath.Join(moduleFolder, "integration", name)
}

// Command returns a command of the peer script.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, Path("peer/peer"), args...)
}

// Output runs a command with more variables, and returns its standard output. An error holds its standard error.
func Output(command *exec.Cmd, env ...string) (string, error) {
	var stderr bytes.Buffer
	command.Env = append(command.Environ(), env...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", filepath.Base(command.Path), err, &stderr)
	}
	return string(out), err
}

// Build builds merger into a folder, as it is shipped, or with the race detector if MERGER_RACE is set.
func Build(ctx context.Context, folder string) (binary string, err error) {
	binary = filepath.Join(folder, "merger")
	race := "-race=false"
	cgo := "CGO_ENABLED=0"
	if os.Getenv("MERGER_RACE") != "" {
		race = "-race"
		cgo = "CGO_ENABLED=1"
	}
	_, err = Output(exec.CommandContext(ctx, "go", "build", race, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "merger/cmd/merger"), cgo)
	return binary, err
}

// FreePorts finds a free port whose successor is free too. They lie below those that the system hands out, so that no
// connection takes one while a broker starts.
func FreePorts() (int, error) {
	const lowest, pairs, attempts = 20_000, 5000, 100
	isFree := func(port int) bool {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	}
	for range attempts {
		if port := lowest + 2*rand.IntN(pairs); isFree(port) && isFree(port+1) {
			return port, nil
		}
	}
	return 0, errors.New("there is no free port on loopback")
}

// End is the line after each answer of the peer's tools.
const End = `{"end":true}`

// Answers splits a tool's output into the lines of each answer.
func Answers(output string) (answers [][]string) {
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if line == End {
			answers = append(answers, lines)
			lines = nil
		} else {
			lines = append(lines, line)
		}
	}
	return answers
}

// Tool is one of the peer's that answers a line at a time.
type Tool struct {
	*exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Reader
	stderr   bytes.Buffer
}

// Start starts a tool, with more variables.
func Start(command *exec.Cmd, env ...string) (*Tool, error) {
	t := &Tool{Cmd: command}
	t.Env = append(t.Environ(), env...)
	t.Stderr = &t.stderr
	answers, outErr := t.StdoutPipe()
	requests, err := t.StdinPipe()
	if err = errors.Join(outErr, err); err != nil {
		return nil, err
	}
	t.requests = requests
	t.answers = bufio.NewReader(answers)
	return t, t.Start()
}

// Ask returns the lines of an answer, or the error that it is.
func (t *Tool) Ask(request string) (lines []string, err error) {
	_, _ = fmt.Fprintln(t.requests, strings.ReplaceAll(request, "\n", " ")) // If the tool has ended, reading says how.
	for {
		line, readErr := t.answers.ReadString('\n')
		line = strings.TrimSpace(line)
		switch {
		case readErr != nil:
			return nil, fmt.Errorf("%s: %w\n%s", request, cmp.Or(t.Wait(), readErr), &t.stderr)
		case line == End:
			return lines, err
		case strings.HasPrefix(line, `{"error":`):
			err = fmt.Errorf("%s: %s", request, line)
		}
		lines = append(lines, line)
	}
}

// Close ends the tool.
func (t *Tool) Close() {
	_ = t.requests.Close()
	_ = t.Wait() // Every answer has been checked.
}
