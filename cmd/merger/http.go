package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"merger/internal/runtime/server"
	"merger/internal/runtime/status"
)

// tokenVariable is the environment variable for the HTTP token. There is no flag for the token itself, because other
// users of the machine can read a command line.
const tokenVariable = "MERGER_HTTP_TOKEN"

// httpFlags holds the flags for the server of the status page and the metrics.
type httpFlags struct {
	address   string
	tokenFile string
	profiles  bool
}

func (f *httpFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.address, "http", "",
		"serve the status page and the metrics at this `address`; a port alone listens on loopback only")
	set.StringVar(&f.tokenFile, "http-token-file", "",
		"require the token in this `file` from HTTP clients (default: $"+tokenVariable+", if it is set)")
	set.BoolVar(&f.profiles, "http-profiles", false, "also serve Go's profiles, below /debug/pprof/")
}

// serve starts the HTTP server, if --http is given. It also creates p.Board, to which the job reports its status.
func (f *httpFlags) serve(p *process, groupName string) (stop func(), err error) {
	if f.address == "" {
		if f.profiles || f.tokenFile != "" {
			return nil, usagef("--http-token-file and --http-profiles need --http")
		}
		return func() {}, nil
	}
	token, err := f.token()
	if err != nil {
		return nil, err
	}
	p.Board = status.NewBoard(fullVersion(), groupName, p.MemoryBytes)
	options := server.Options{Address: f.address, Token: token, Profiles: f.profiles, Log: p.Log}
	stop, err = server.Start(p.Board, options)
	if err != nil {
		return nil, usagef("--http cannot be %q; give a free port, such as 9090, or HOST:PORT: %w", f.address, err)
	}
	return stop, nil
}

// token returns the token that HTTP clients must send, or "" if they need none.
func (f *httpFlags) token() (string, error) {
	const byteOrderMark = "\ufeff"
	if f.tokenFile == "" {
		return os.Getenv(tokenVariable), nil
	}
	text, err := os.ReadFile(f.tokenFile)
	if err != nil {
		return "", usagef("--http-token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), byteOrderMark))
	if token == "" {
		return "", usagef("--http-token-file: %s is empty, and would guard nothing; write a long random text into it",
			f.tokenFile)
	}
	return token, nil
}
