package peer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
)

// endOfAnswer is the line that a tool prints after each answer.
const endOfAnswer = `{"end":true}`

// Answers splits the whole output of a tool into the lines of each answer.
func Answers(output string) (answers [][]string) {
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if line == endOfAnswer {
			answers = append(answers, lines)
			lines = nil
		} else {
			lines = append(lines, line)
		}
	}
	return answers
}

// ErrorIn returns the error that a tool reports in an answer, or nil if the answer has none.
func ErrorIn(answer []string) error {
	for _, line := range answer {
		if strings.HasPrefix(line, `{"error":`) {
			return errors.New(line)
		}
	}
	return nil
}

// Tool is a process that takes requests on its standard input, one to a line. It answers each request with JSON lines,
// followed by the line {"end":true}. It reports a failed request with a line {"error":…} in the answer.
type Tool struct {
	*exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Reader
	stderr   bytes.Buffer
}

// Start starts a tool, with extra environment variables.
func Start(command *exec.Cmd, env ...string) (*Tool, error) {
	t := &Tool{Cmd: command}
	t.Env = append(t.Environ(), env...)
	t.Stderr = &t.stderr
	answers, err := t.StdoutPipe()
	if err != nil {
		return nil, err
	}
	t.answers = bufio.NewReader(answers)
	t.requests, err = t.StdinPipe()
	if err != nil {
		return nil, err
	}
	return t, t.Start()
}

// Ask sends a request, and returns the lines of the answer. It returns an error if the tool reports one, or has ended.
func (t *Tool) Ask(request string) ([]string, error) {
	answer, err := t.exchange(request)
	if err != nil {
		return nil, err
	}
	if err := ErrorIn(answer); err != nil {
		return answer, fmt.Errorf("%s: %w", request, err)
	}
	return answer, nil
}

// exchange sends a request, and returns the lines of the answer. It returns an error only if the tool has ended.
func (t *Tool) exchange(request string) (answer []string, err error) {
	// The write fails only if the tool has ended, and then the read below reports how it ended.
	_, _ = fmt.Fprintln(t.requests, strings.ReplaceAll(request, "\n", " "))
	for {
		line, err := t.answers.ReadString('\n')
		if err != nil {
			exit := t.Wait()
			return nil, fmt.Errorf("%s: the tool has ended: %w\n%s", request, errors.Join(exit, err), &t.stderr)
		}
		line = strings.TrimSpace(line)
		if line == endOfAnswer {
			return answer, nil
		}
		answer = append(answer, line)
	}
}

// Close closes the tool's standard input, and waits for the tool to end.
func (t *Tool) Close() {
	_ = t.requests.Close()
	_ = t.Wait() // Any failure that matters has already shown in an answer.
}

// Pool keeps tools running between uses, because a JVM needs many seconds to load its classes and warm up. A tool
// serves one caller at a time, and the pool starts another tool if all tools of that kind are busy.
//
// The zero Pool is ready to use.
type Pool struct {
	mu sync.Mutex
	// idle holds the tools that are not in use, by their arguments joined with spaces.
	idle map[string][]*Tool
}

// Ask sends requests to the tool that the peer script runs for args, and returns the lines of each answer. It returns
// an error only if the tool ends. The caller can use ErrorIn to check for an error that the tool reports.
func (p *Pool) Ask(args, requests []string) ([][]string, error) {
	tool, err := p.take(args)
	if err != nil {
		return nil, err
	}
	answers := make([][]string, len(requests))
	for i, request := range requests {
		answers[i], err = tool.exchange(request)
		if err != nil {
			return nil, err
		}
	}
	p.giveBack(args, tool)
	return answers, nil
}

// take returns an idle tool, or else starts a new one.
func (p *Pool) take(args []string) (*Tool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kind := strings.Join(args, " ")
	idle := p.idle[kind]
	if len(idle) == 0 {
		return Start(Command(context.Background(), args...), "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true")
	}
	// The tool that was used last is likely to be the warmest.
	last := len(idle) - 1
	p.idle[kind] = idle[:last]
	return idle[last], nil
}

func (p *Pool) giveBack(args []string, tool *Tool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[string][]*Tool{}
	}
	kind := strings.Join(args, " ")
	p.idle[kind] = append(p.idle[kind], tool)
}

// Close ends all idle tools. No call of Ask may be in progress.
func (p *Pool) Close() {
	for _, tools := range p.idle {
		for _, tool := range tools {
			tool.Close()
		}
	}
	p.idle = nil
}
