//go:build interop

package integration

import (
	"os"
	"strings"
	"sync"
	"testing"

	"merger/integration/internal/peer"
)

// batchSQL is catalogSQL for a script that runs in Flink's batch mode.
const batchSQL = catalogSQL + "SET 'execution.runtime-mode' = 'batch';\n"

// flink runs a SQL file on Flink, and returns the rows of its queries as JSON lines. The file may use the lake's
// environment variables, with ${WAREHOUSE} set to warehouse. Each setting is a Flink option as key=value. Paths in the
// file must be absolute, since the Flink process is shared with other tests.
func (l *lake) flink(warehouse, scriptPath string, settings ...string) string {
	l.Helper()
	request := []string{scriptPath}
	for _, variable := range l.env {
		request = append(request, "$"+variable)
	}
	request = append(request, "$WAREHOUSE="+warehouse)
	request = append(request, settings...)
	answers, err := peerTools.Ask([]string{"flink-scripts"}, []string{strings.Join(request, "\t")})
	l.must(err)
	l.must(peer.ErrorIn(answers[0]))
	return strings.Join(answers[0], "\n")
}

// ask sends requests to a tool of peer/peer, and returns the lines of each answer. The tool is given as the arguments
// of that script, such as "paimon". Its source file in peer/ lists the requests that it takes.
func (l *lake) ask(requests []string, tool ...string) [][]string {
	l.Helper()
	answers, err := peerTools.Ask(tool, requests)
	l.must(err)
	return answers
}

// askPython sends requests to peer/read.py, which reads tables with pypaimon, pyiceberg and DuckDB.
func (l *lake) askPython(requests ...string) [][]string {
	l.Helper()
	return l.ask(requests, "python", peer.Path("peer/read.py"))
}

// askSpark runs SQL on Spark, and returns the rows of each request as JSON lines. Spark takes its warehouse at
// start-up, so this Spark process is not shared with other tests.
func (l *lake) askSpark(requests ...string) (answers [][]string) {
	l.Helper()
	spark, err := peer.Start(peer.Command(l.Context(), "spark"), l.env...)
	l.must(err)
	defer spark.Close()
	for _, request := range requests {
		answer, err := spark.Ask(request)
		l.must(err)
		answers = append(answers, answer)
	}
	return answers
}

// readWithPaimon returns the rows of a table as JSON lines, as Paimon's Java library reads them.
func (l *lake) readWithPaimon(warehouse, table string) []string {
	l.Helper()
	return l.ask([]string{"scan\t" + tableFolder(warehouse, table)}, "paimon")[0]
}

// shared is a server that several tests use at the same time. The first test that needs the server starts it, and the
// server is stopped when the last test that uses it has ended.
type shared[Server any] struct {
	// start starts the server, with its files in folder. The server must outlive the test t.
	start func(t *testing.T, folder string) (server Server, kill func())

	mu     sync.Mutex
	users  int
	server Server
	// stop kills the server and removes its files.
	stop func()
}

// use returns the server, which keeps running until the test and its subtests have ended.
func (s *shared[Server]) use(t *testing.T) Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		folder, err := os.MkdirTemp("", "merger-server-")
		if err != nil {
			t.Fatal(err)
		}
		server, kill := s.start(t, folder)
		s.server = server
		s.stop = func() {
			kill()
			_ = os.RemoveAll(folder)
		}
	}
	s.users++
	t.Cleanup(s.release)
	return s.server
}

func (s *shared[Server]) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.stop()
	}
}
