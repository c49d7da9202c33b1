//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

// setup is a system and its settings.
type setup struct {
	name  string
	flink bool
	// keepsCheckpoints has Flink store its checkpoints in the job's folder, and not in its memory.
	keepsCheckpoints bool
	// binary, if set, is another build of merger.
	binary string
	// env holds more environment variables for the job.
	env []string
	// args holds more arguments for the job.
	args []string
	// wrapper is a command that runs the job, such as taskset.
	wrapper []string
	// capBytes, if set, is the resident set size beyond which the process is killed.
	capBytes int64
	// beside lists more processes that write the same table.
	beside []setup
	// suffix ends the names of the process's script, log and state folder.
	suffix string
	// only lists the letters of the wide4 topics that the process reads, or is empty for all topics.
	only string
}

func (s setup) all() []setup { return append([]setup{s}, s.beside...) }

func pinned(cores string) []string { return []string{"taskset", "-c", cores} }

// flinkWith returns Flink with its best settings and some more. A setting that starts with paimon is a table option.
func flinkWith(name string, env []string, settings ...string) setup {
	s := setup{name: name, flink: true, env: append([]string{"PEER_JVM=-Xmx8g -XX:+UseParallelGC"}, env...)}
	for _, setting := range append([]string{
		"parallelism.default=2", "pipeline.object-reuse=true",
		"paimon.*.*.*.write-buffer-size=512mb", "paimon.*.*.*.lookup.cache-max-memory-size=1gb",
	}, settings...) {
		s.args = append(s.args, "-D", setting)
	}
	return s
}

var (
	merger = setup{name: "merger"}
	flink  = flinkWith("Flink", nil)
	// flinkFastest leaves all merging to readers.
	flinkFastest = flinkWith("Flink, readers merge", []string{"DV=false"},
		"paimon.*.*.*.write-only=true", "execution.checkpointing.interval=60s")
)

// job is a setup on some topics. Its folder holds the table, the local state and the log.
type job struct {
	setup
	shape wide4.Shape
	// script is the job's SQL text. If it is empty, the job is wide4 in its shape.
	script         string
	prefix, folder string
	interval       time.Duration
	// storeEnv holds the environment variables for a warehouse on S3.
	storeEnv []string
}

func (j job) path(name string) string { return filepath.Join(j.folder, name) }

func (j job) table() string { return j.path("warehouse/default.db/wide") }

// process is a running job.
type process struct {
	*exec.Cmd
	started time.Time
	// ended is closed once wall and err are set.
	ended     chan struct{}
	wall      time.Duration
	err       error
	peakBytes atomic.Int64
	others    []*process
}

func (b *bench) start(j job, more ...string) (*process, error) {
	p, err := b.startOne(j, more)
	if err != nil {
		return nil, err
	}
	for _, s := range j.beside {
		j.setup = s
		other, err := b.startOne(j, more)
		if err != nil {
			p.kill()
			return nil, err
		}
		p.others = append(p.others, other)
	}
	return p, nil
}

func (b *bench) startOne(j job, more []string) (*process, error) {
	script := j.path("job" + j.suffix + ".sql")
	j.shape.Only = j.only
	if err := os.WriteFile(script, []byte(cmp.Or(j.script, j.shape.Script())), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		cmp.Or(j.binary, b.binary), "run", script,
		"--state-dir", j.path("state" + j.suffix), "--log-format", "json", "--cpu-profile", *profile,
	}
	if j.flink {
		args = peer.Command(b.ctx, "flink", script, "-D", "io.tmp.dirs="+j.path("state")).Args
		if j.keepsCheckpoints {
			args = append(args, "-D", "execution.checkpointing.dir=file://"+j.path("checkpoints"),
				"-D", "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION")
		}
	}
	interval := []string{"-D", fmt.Sprint("execution.checkpointing.interval=", j.interval)}
	args = slices.Concat(j.wrapper, args, interval, j.args, more)
	output, err := os.Create(j.path("log" + j.suffix))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command := exec.CommandContext(b.ctx, args[0], args[1:]...)
	scriptEnv := wide4.Env(j.path("warehouse"), b.broker.Address, j.prefix)
	command.Env = slices.Concat(command.Environ(), scriptEnv, j.env, j.storeEnv)
	command.Stderr = output
	return launch(command, j)
}

func launch(command *exec.Cmd, j job) (*process, error) {
	p := &process{Cmd: command, started: time.Now(), ended: make(chan struct{})}
	if err := p.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.Wait()
		p.wall = time.Since(p.started)
		if p.err != nil {
			text, _ := os.ReadFile(j.path("log" + j.suffix))
			endOfLog := text[max(0, len(text)-2000):]
			p.err = fmt.Errorf("%s, with a peak of %d MiB: %w\n%s", j.name, p.peakBytes.Load()>>20, p.err, endOfLog)
		}
		close(p.ended)
	}()
	go p.watch(j.capBytes)
	return p, nil
}

// watch follows the peak of the resident set. The peak that wait4 reports would include the benchmark's own memory.
func (p *process) watch(capBytes int64) {
	for {
		if peak := p.status("VmHWM"); peak > 0 {
			p.peakBytes.Store(peak)
			if capBytes > 0 && peak > capBytes {
				_ = p.Process.Kill()
			}
		}
		select {
		case <-p.ended:
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// status returns a size from the process's status file in /proc, or 0 once the process has ended.
func (p *process) status(name string) (bytes int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(text), name+":")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// cpu returns the CPU time so far.
func (p *process) cpu() (time.Duration, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
	if err != nil {
		return 0, err
	}
	const userAt, tick = 13, 10 * time.Millisecond
	fields := strings.Fields(string(text))
	user, userErr := strconv.Atoi(fields[userAt])
	system, systemErr := strconv.Atoi(fields[userAt+1])
	total := time.Duration(user+system) * tick
	err = errors.Join(userErr, systemErr)
	for _, other := range p.others {
		more, otherErr := other.cpu()
		total += more
		err = errors.Join(err, otherErr)
	}
	return total, err
}

// wait returns the time until the process and those beside it have all ended, and the sum of their CPU times.
func (p *process) wait() (wall, cpu time.Duration, err error) {
	for _, each := range append([]*process{p}, p.others...) {
		<-each.ended
		wall = max(wall, each.started.Sub(p.started)+each.wall)
		err = errors.Join(err, each.err)
		cpu += each.ProcessState.UserTime() + each.ProcessState.SystemTime()
	}
	return wall, cpu, err
}

// signal sends a signal to the process and those beside it, and waits until they have ended.
func (p *process) signal(s os.Signal) {
	for _, each := range append([]*process{p}, p.others...) {
		_ = each.Process.Signal(s)
	}
	_, _, _ = p.wait()
}

func (p *process) kill() { p.signal(os.Kill) }

// folderBytes returns the size of the files in a folder, which may be changing.
func folderBytes(folder string) (bytes int64) {
	_ = filepath.Walk(folder, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil && !info.IsDir() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

// askPaimon returns the answers of Paimon's library to some questions.
func (b *bench) askPaimon(questions ...string) ([][]string, error) {
	command := peer.Command(b.ctx, "paimon")
	command.Stdin = strings.NewReader(strings.Join(questions, "\n"))
	output, err := peer.Output(command, "PEER_JVM=-Xmx4g -XX:+UseParallelGC")
	return peer.Answers(output), err
}

// check has Paimon read a job's table, and returns a hash of its cells.
func (b *bench) check(j job, want string) (hash string, err error) {
	answers, err := b.askPaimon("totals\t" + j.table())
	if err != nil {
		return "", err
	}
	got := answers[0][0]
	if j.flink && j.shape.Debezium && !j.shape.NoSums {
		// Paimon does not take an update's old value back from a sum, so only its other totals can be right.
		fmt.Printf("Flink's table has %s, and should have %s\n", got, want)
		got, _, _ = strings.Cut(got, `"hits"`)
		want, _, _ = strings.Cut(want, `"hits"`)
	}
	if got != want {
		return "", fmt.Errorf("the table of %s has %s, and should have %s", j.name, got, want)
	}
	return answers[0][1], nil
}
