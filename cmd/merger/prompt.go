package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/peterh/liner"
	"github.com/spf13/cobra"

	"merger/internal/command/output"
	"merger/internal/sql"
)

// prompt runs what has been typed whenever a line ends in a semicolon.
func (p *process) prompt(cmd *cobra.Command) error {
	// Ctrl-C ends a statement, and not the program.
	signal.Reset(os.Interrupt)
	history := loadHistory()
	cmd.PrintErrln("End each statement with a semicolon. Leave with quit or Ctrl-D.")
	for session := cmd.Context(); session.Err() == nil; {
		text, err := readStatement(history)
		if err != nil {
			return nil //nolint:nilerr // The input has ended.
		}
		ctx, stop := signal.NotifyContext(session, os.Interrupt)
		cmd.SetContext(ctx)
		if text != "" {
			if err := p.runText(cmd, "input", text); err != nil {
				cmd.PrintErrln(output.Printable(err.Error()))
			}
		}
		stop()
	}
	return nil
}

// readStatement returns "" after Ctrl-C. The terminal is raw only meanwhile.
func readStatement(h *history) (text string, err error) {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	for line := range strings.Lines(string(h.lines)) {
		editor.AppendHistory(strings.TrimSuffix(line, "\n"))
	}
	for label := "merger> "; ; label = "     -> " {
		line, err := editor.Prompt(label)
		if errors.Is(err, liner.ErrNotTerminalOutput) {
			// The results go to a file, so there is nothing to edit on.
			_, _ = fmt.Fprint(os.Stderr, label)
			line, err = plainInput.ReadString('\n')
		}
		text += line + "\n"
		switch typed, complete := sql.Typed(text); {
		case errors.Is(err, liner.ErrPromptAborted), err == nil && strings.Trim(typed, "; ") == "":
			return "", nil
		case err != nil:
			return "", err
		case slices.Contains([]string{"quit", "exit"}, strings.ToLower(strings.Trim(typed, "; "))):
			return "", io.EOF
		case complete:
			h.add(strings.TrimSpace(typed))
			return text, nil
		}
	}
}

var plainInput = bufio.NewReader(os.Stdin)
