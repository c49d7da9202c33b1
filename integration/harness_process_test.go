package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

var patience = flag.Duration("patience", 2*time.Minute, "how long a test waits for something that must happen")

// eventually polls a condition until it holds, and ends the test if that takes longer than -patience.
//
// Many conditions run merger, which takes CPU time from the job that the test is waiting for. So the pause between
// polls is at least three times as long as the last poll took, up to a quarter of a second.
func (l *lake) eventually(what string, holds func() bool) {
	l.Helper()
	const shortestPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	deadline := time.Now().Add(*patience)
	for {
		began := time.Now()
		if holds() {
			return
		}
		if time.Now().After(deadline) {
			l.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(min(max(3*time.Since(began), shortestPause), longestPause))
	}
}

// running is a process in the background, usually a job.
type running struct {
	*exec.Cmd
	// logFile is the path of the file that takes the process's standard error.
	logFile string
}

// launchCommand starts a process in the background. If the test fails, the end of the process's log is printed.
func (l *lake) launchCommand(command *exec.Cmd) *running {
	logFile, err := os.CreateTemp(l.dir, "log-")
	l.must(err)
	defer logFile.Close()
	r := &running{command, logFile.Name()}
	r.Stderr = logFile
	l.must(r.Start())
	l.Cleanup(func() {
		text := r.log()
		if l.Failed() && text != "" {
			l.Logf("the log of process %d ends with:\n%s", r.Process.Pid, text[max(0, len(text)-3000):])
		}
	})
	return r
}

// launch starts merger in the background, and returns at once.
func (l *lake) launch(args ...string) *running { return l.launchCommand(l.command(args...)) }

// start starts a job in the background, and waits until the job has logged either its start or a fatal error.
func (l *lake) start(args ...string) *running {
	r := l.launch(args...)
	l.eventually("the job to start", func() bool {
		log := r.log()
		return strings.Contains(log, "started") || strings.Contains(log, "merger:")
	})
	return r
}

// awaitCommits waits until a job has logged at least count commits. The job must have new input, since it commits
// nothing otherwise. If the job ends first, the test fails at once.
func (l *lake) awaitCommits(r *running, count int) {
	l.Helper()
	l.eventually(fmt.Sprint("commit number ", count), func() bool {
		log := r.log()
		if strings.Count(log, " committed ") >= count {
			return true
		}
		if strings.Contains(log, "stopped reading") || strings.Contains(log, "merger:") {
			l.Fatalf("the job has ended before its commit number %d", count)
		}
		return false
	})
}

// kill sends SIGKILL to a process, and checks that the process had not already ended by itself.
func (l *lake) kill(r *running) {
	l.Helper()
	l.failed(r.signal(os.Kill), 0, "signal: killed")
}

// log returns what the process has written to its standard error so far.
func (r *running) log() string {
	text, _ := os.ReadFile(r.logFile)
	return string(text)
}

// wait waits for the process to end. If the process fails, the error includes its log.
func (r *running) wait() error {
	if err := r.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, r.log())
	}
	return nil
}

// signal sends a signal to the process, and then waits for the process to end.
func (r *running) signal(s os.Signal) error {
	_ = r.Process.Signal(s) // This fails only if the process has ended, and then wait reports how it ended.
	return r.wait()
}
