// Package peer drives integration/peer/peer, which runs real Kafka, Flink and Paimon, and builds merger for tests.
package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Path returns a path below the integration folder.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", name)
}

// Command returns a command of the peer script.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, Path("peer/peer"), args...)
}

// Output runs a command with more variables, and returns its standard output. An error holds its standard error.
func Output(command *exec.Cmd, env ...string) (string, error) {
	var stderr bytes.Buffer
	command.Env, command.Stderr = append(command.Environ(), env...), &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", filepath.Base(command.Path), err, &stderr)
	}
	return string(out), err
}

// Build builds merger into a folder, as it is shipped, or with the race detector if MERGER_RACE is set.
func Build(ctx context.Context, folder string) (binary string, err error) {
	binary = filepath.Join(folder, "merger")
	race, cgo := "-race=false", "CGO_ENABLED=0"
	if os.Getenv("MERGER_RACE") != "" {
		race, cgo = "-race", "CGO_ENABLED=1"
	}
	_, err = Output(exec.CommandContext(ctx, "go", "build", race, "-buildvcs=false", "-o", binary, "merger/cmd/merger"), cgo)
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

// Kafka starts a real broker on loopback, with more variables for the script, and waits until it answers.
func Kafka(ctx context.Context, folder string, env ...string) (address string, stop func(), err error) {
	port, err := FreePorts()
	if err != nil {
		return "", nil, err
	}
	broker := Command(ctx, "kafka", folder, strconv.Itoa(port))
	if broker.Stderr, broker.Env = os.Stderr, append(broker.Environ(), env...); broker.Start() != nil {
		return "", nil, errors.New("cannot start integration/peer/peer")
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	exited := make(chan struct{})
	go func() {
		_ = broker.Wait()
		cancel()
		close(exited)
	}()
	stop = func() {
		_ = broker.Process.Kill()
		<-exited
	}
	address = "127.0.0.1:" + strconv.Itoa(port)
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		return "", stop, err
	}
	defer client.Close()
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if client.Ping(ctx) != nil {
			continue
		}
		if brokers, err := kadm.NewClient(client).ListBrokers(ctx); err == nil && len(brokers) > 0 {
			return address, stop, nil
		}
	}
	return "", stop, errors.New("the broker did not come up")
}

// End is the line after each answer of the peer's tools.
const End = `{"end":true}`

// Answers splits a tool's output into the lines of each answer.
func Answers(output string) (answers [][]string) {
	var lines []string
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); line == End {
			answers, lines = append(answers, lines), nil
		} else {
			lines = append(lines, line)
		}
	}
	return answers
}
