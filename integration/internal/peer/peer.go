// Package peer runs the systems that the tests and benchmarks use beside merger: Kafka, SeaweedFS, PostgreSQL, MySQL,
// Debezium, Flink, Spark, and the libraries of Paimon and Iceberg. It does so through the script integration/peer/peer,
// which also installs them. The package also builds the merger binary under test.
//
// A Pool is safe for concurrent use. A Tool and a Server are not.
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
	"strconv"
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

// Path returns the absolute path of a file, given its path relative to the folder integration.
func Path(name string) string {
	return filepath.Join(moduleFolder, "integration", name)
}

// Command returns a command that runs the script integration/peer/peer with the given arguments.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, Path("peer/peer"), args...)
}

// Output runs a command with extra environment variables, and returns its standard output. If the command fails, the
// error includes its standard error.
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

// Build builds the merger binary into a folder, and returns the binary's path. The binary is built like a release,
// unless the environment variable MERGER_RACE is set, which adds the race detector.
func Build(ctx context.Context, folder string) (binary string, err error) {
	binary = filepath.Join(folder, "merger")
	race := "-race=false"
	cgo := "CGO_ENABLED=0"
	if os.Getenv("MERGER_RACE") != "" {
		race = "-race"
		cgo = "CGO_ENABLED=1"
	}
	args := []string{"build", race, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "merger/cmd/merger"}
	_, err = Output(exec.CommandContext(ctx, "go", args...), cgo)
	return binary, err
}

// FreePorts returns a port on loopback such that both that port and the next one are free. The ports lie below the
// kernel's ephemeral range, so that no outgoing connection takes them while a server is starting.
func FreePorts() (int, error) {
	const lowest, pairs, attempts = 20_000, 5000, 100
	isFree := func(port int) bool {
		listener, err := net.Listen("tcp", loopback(port))
		return err == nil && listener.Close() == nil
	}
	for range attempts {
		port := lowest + 2*rand.IntN(pairs)
		if isFree(port) && isFree(port+1) {
			return port, nil
		}
	}
	return 0, errors.New("there is no free port on loopback")
}

// loopback returns the address of a port on this machine.
func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
