package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/peterh/liner"
	"github.com/spf13/cobra"

	"merger/internal/command/output"
	"merger/internal/sql"
)

// plainInput reads standard input if the line editor cannot be used. It is global so that it keeps its buffered input
// from one statement to the next.
var plainInput = bufio.NewReader(os.Stdin)

// prompt reads and runs statements interactively, until the user leaves.
func (p *process) prompt(cmd *cobra.Command) error {
	// At the prompt, Ctrl-C cancels the running statement, and not the program.
	signal.Reset(os.Interrupt)
	history := loadHistory()
	cmd.PrintErrln("End each statement with a semicolon. Leave with quit or Ctrl-D.")
	sessionContext := cmd.Context()
	for sessionContext.Err() == nil {
		text, err := readStatement(history)
		if err != nil {
			return nil //nolint:nilerr // The input has ended.
		}
		if text == "" {
			continue
		}
		statementContext, stop := signal.NotifyContext(sessionContext, os.Interrupt)
		cmd.SetContext(statementContext)
		if err := p.runText(cmd, "input", text); err != nil {
			cmd.PrintErrln(output.Printable(err.Error()))
		}
		stop()
	}
	return nil
}

// readStatement reads lines until they end in a semicolon. It returns "" after Ctrl-C or an empty statement, and io.EOF
// if the user wants to leave.
//
// It creates a new line editor each time, because the terminal is in raw mode for as long as an editor is open.
func readStatement(h *history) (text string, err error) {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	for line := range strings.Lines(string(h.lines)) {
		editor.AppendHistory(strings.TrimSuffix(line, "\n"))
	}
	label := "merger> "
	for {
		line, err := readLine(editor, label)
		if errors.Is(err, liner.ErrPromptAborted) {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		text += line + "\n"
		oneLine, isComplete := sql.ScanInput(text)
		switch strings.ToLower(strings.Trim(oneLine, "; ")) {
		case "":
			return "", nil
		case "quit", "exit":
			return "", io.EOF
		}
		if isComplete {
			h.add(strings.TrimSpace(oneLine))
			return text, nil
		}
		label = "     -> "
	}
}

func readLine(editor *liner.State, label string) (string, error) {
	line, err := editor.Prompt(label)
	if !errors.Is(err, liner.ErrNotTerminalOutput) {
		return line, err
	}
	// Standard output is redirected, and the editor needs it to draw the line.
	_, _ = fmt.Fprint(os.Stderr, label)
	return plainInput.ReadString('\n')
}
