package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/peterh/liner"

	"merger/internal/catalog"
)

var loginURL = regexp.MustCompile(`://[^/]*@`)

// history is the statements that have been typed, one to a line. Its file may be "".
type history struct {
	file  string
	lines []byte
}

func loadHistory() *history {
	var h history
	if cache, err := os.UserCacheDir(); err == nil {
		h.file = filepath.Join(cache, "merger", "history")
		h.lines, _ = os.ReadFile(h.file) // There is none at first.
	}
	return &h
}

// add passes over a statement that may hold a secret, or that one line cannot.
func (h *history) add(line string) {
	if catalog.IsSecret(line) || loginURL.MatchString(line) || strings.Contains(line, "\n") {
		return
	}
	for h.lines = append(h.lines, line+"\n"...); bytes.Count(h.lines, []byte("\n")) > liner.HistoryLimit; {
		_, h.lines, _ = bytes.Cut(h.lines, []byte("\n"))
	}
	if h.file != "" && os.MkdirAll(filepath.Dir(h.file), 0o700) == nil {
		_ = os.WriteFile(h.file, h.lines, 0o600) // The statement matters more.
	}
}
