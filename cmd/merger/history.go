package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"merger/internal/catalog"
)

// history holds the statements that the user has typed at the prompt, and keeps them in a file between sessions.
type history struct {
	// file is "" if the user has no cache folder.
	file string
	// lines holds one statement per line, oldest first.
	lines []byte
}

func loadHistory() *history {
	cache, err := os.UserCacheDir()
	if err != nil {
		return &history{}
	}
	file := filepath.Join(cache, "merger", "history")
	lines, _ := os.ReadFile(file) // A missing or unreadable file gives an empty history.
	return &history{file, lines}
}

// add records a statement, unless the statement may hold a secret or has a line break.
func (h *history) add(statement string) {
	if catalog.MayHoldSecret(statement) || strings.Contains(statement, "\n") {
		return
	}
	h.lines = append(h.lines, statement+"\n"...)
	for bytes.Count(h.lines, []byte("\n")) > liner.HistoryLimit {
		_, h.lines, _ = bytes.Cut(h.lines, []byte("\n"))
	}
	if h.file == "" {
		return
	}
	// Errors are ignored, because a history that cannot be saved must not keep the statement from running.
	_ = os.MkdirAll(filepath.Dir(h.file), 0o700)
	_ = os.WriteFile(h.file, h.lines, 0o600)
}
