package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"merger/internal/runtime/server"
	"merger/internal/runtime/status"
)

// tokenVariable keeps the token off the command line, which other users can read.
const tokenVariable = "MERGER_HTTP_TOKEN"

// httpFlags are those of the status page.
type httpFlags struct {
	address, tokenFile string
	profiles           bool
}

func (f *httpFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.address, "http", "", "serve the status page and the metrics at this `address`; a bare port is on loopback")
	cmd.Flags().StringVar(&f.tokenFile, "http-token-file", "", "ask for the token in this `file` (default: $"+tokenVariable+", if it is set)")
	cmd.Flags().BoolVar(&f.profiles, "http-profiles", false, "also serve Go's profiles, below /debug/pprof/")
}

// serve gives a process a board and a server, if the flags ask for them.
func (f *httpFlags) serve(p *process, group string) (stop func(), err error) {
	o := server.Options{Address: f.address, Token: os.Getenv(tokenVariable), Profiles: f.profiles, Log: p.Log}
	if f.address == "" && (f.profiles || f.tokenFile != "") {
		return nil, usagef("--http-token-file and --http-profiles need --http")
	} else if f.address == "" {
		return func() {}, nil
	}
	if f.tokenFile != "" {
		text, err := os.ReadFile(f.tokenFile)
		o.Token = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
		if err != nil {
			return nil, usagef("--http-token-file: %w", err)
		} else if o.Token == "" {
			return nil, usagef("--http-token-file: %s is empty, and would guard nothing; write a long random text into it", f.tokenFile)
		}
	}
	p.Board = status.NewBoard(fullVersion(), group, p.MemoryBytes)
	stop, err = server.Start(p.Board, o)
	if err != nil {
		return nil, usagef("--http cannot be %q; give a free port, such as 9090, or HOST:PORT: %w", f.address, err)
	}
	return stop, nil
}
