//go:build interop

package integration

import (
	"strings"

	"merger/integration/internal/peer"
)

const (
	// Flink would serialise Hadoop's defaults with every operator.
	catalogSQL = "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}', 'hadoop-load-default-config' = 'false');\nUSE CATALOG lake;\n"
	batchSQL   = catalogSQL + "SET 'execution.runtime-mode' = 'batch';\n"
)

// flink runs a script on a warehouse, and returns what its queries print.
func (l *lake) flink(warehouse, script string, flags ...string) string {
	l.Helper()
	command := peer.Command(l.Context(), append([]string{"flink", script}, flags...)...)
	command.Dir = l.dir
	out, err := peer.Output(command, append(l.env, "WAREHOUSE="+warehouse)...)
	l.must(err)
	return out
}

// ask gives requests to a tool of the peer, and returns an answer to each.
func (l *lake) ask(requests []string, tool ...string) [][]string {
	l.Helper()
	command := peer.Command(l.Context(), tool...)
	command.Stdin = strings.NewReader(strings.Join(requests, "\n") + "\n")
	out, err := peer.Output(command, l.env...)
	l.must(err)
	return l.counted(peer.Answers(out), len(requests))
}
