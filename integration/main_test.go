// Package integration tests merger through its binary, as a user runs it.
//
// TestMain builds the binary once. Each test then works in its own temporary directory, which the type lake
// represents, so the tests run in parallel. The files named harness_*_test.go hold the helpers that tests share.
//
// Tests without a build tag need only Go: they use in-process fakes of Kafka and S3. Tests with the build tag interop
// use real servers and other engines, which the script peer/peer installs. The prefix of such a test's name decides
// which Make target runs the test:
//
//	TestInterop…  make interop, which is part of CI, and make interop-all
//	TestSlow…     make interop-all
//	TestPackage…  make packages, which checks the archives of a release and the files in deploy/
package integration

import (
	"context"
	"flag"
	"log"
	"os"
	"runtime"
	"strconv"
	"testing"

	"merger/integration/internal/peer"
	// This package imports nearly all of the binary's code. With the import, a change to that code invalidates the
	// results in Go's test cache.
	_ "merger/internal/command/demo"
)

// binaryVariable names an environment variable that holds the path of a merger binary. If the variable is set, the
// tests use that binary and build none.
const binaryVariable = "MERGER_TEST_BINARY"

// binary is the path of the merger binary under test.
var binary = os.Getenv(binaryVariable)

// peerTools holds the running Flink, Paimon, Iceberg and Python processes that the interop tests share.
var peerTools peer.Pool

func TestMain(m *testing.M) {
	// Tests spend part of their time waiting for other processes, so by default one more runs than there are cores.
	// A -parallel flag on the command line is parsed later, and overrides this default.
	if err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1)); err != nil {
		log.Fatal(err)
	}
	if binary == "" {
		folder, err := os.MkdirTemp("", "merger-test-")
		if err != nil {
			log.Fatal(err)
		}
		defer os.RemoveAll(folder)
		binary, err = peer.Build(context.Background(), folder)
		if err != nil {
			log.Fatal(err)
		}
	}
	defer peerTools.Close()
	m.Run()
}
