package jobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/integration/internal/faulty"
	"merger/internal/catalog"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/sql"
)

// launch holds the flags of one run of merger.
type launch struct {
	stateFolder   string
	isJob         bool
	untilCaughtUp bool
}

// runSQL plans and runs a script as the commands run and sql do, and returns what the script prints.
func (w *world) runSQL(ctx context.Context, store *faulty.Store, text string, flags launch) (string, error) {
	statements, err := sql.Parse("job.sql", text, nil)
	if err != nil {
		return "", err
	}
	session := config.NewSessionIn(store)
	session.Restartable = flags.isJob
	plan, err := session.Plan(ctx, statements)
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	runner := &command.Runner{Out: &printed, Format: output.RawCSV, Restartable: flags.isJob}
	runner.Options = runtime.Options{
		StateFolder:   flags.stateFolder,
		MemoryBytes:   w.memoryBytes,
		UntilCaughtUp: flags.untilCaughtUp,
		Log:           zap.NewNop(),
		OpenSource: func(name string, r source.Runtime) (source.Source, error) {
			return &consumer{topic: w.topics[name], untilCaughtUp: r.UntilCaughtUp}, nil
		},
	}
	err = runner.Run(ctx, plan)
	return printed.String(), err
}

// process is one run of merger.
type process struct {
	launch
	store *faulty.Store
	// interrupt stops the process as SIGINT does.
	interrupt context.CancelFunc
	// ended is closed once err may be read.
	ended chan struct{}
	err   error
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// kill stops the process as SIGKILL does: nothing that it does afterwards reaches the store.
func (p *process) kill() {
	p.store.Crash()
	p.interrupt()
}

// start runs a script in a new process. Its local state may be empty, or behind by any number of commits.
func (w *world) start(role, text string, flags launch) *process {
	flags.stateFolder = w.freeStateFolder()
	if w.hasFaults() && w.intN(8) == 0 {
		w.files.Count(faulty.Wipe)
		if err := os.RemoveAll(flags.stateFolder); err != nil {
			w.fail("cannot wipe local state: %w", err)
		}
	}
	w.started++
	ctx, interrupt := context.WithCancel(context.Background())
	p := &process{launch: flags, interrupt: interrupt, ended: make(chan struct{})}
	p.store = w.files.NewStore(fmt.Sprint(role, "-", w.started), w.drawFault)
	w.processes = append(w.processes, p)
	w.trace("%s starts at %s", p.store.Process, time.Now().Format(time.StampMilli))
	go func() {
		defer close(p.ended)
		defer interrupt()
		_, p.err = w.runSQL(ctx, p.store, text, flags)
		w.trace("%s ends: %v", p.store.Process, p.err)
		if p.err != nil && ctx.Err() == nil && !p.isErrorExplained() {
			w.fail("%s ends with: %w", p.store.Process, p.err)
		}
	}()
	return p
}

// freeStateFolder returns one of a few state folders that no running process uses.
func (w *world) freeStateFolder() string {
	for slot := w.intN(3); ; slot++ {
		folder := w.stateFolder(fmt.Sprint(slot))
		inUse := slices.ContainsFunc(w.running(), func(p *process) bool { return p.stateFolder == folder })
		if !inUse {
			return folder
		}
	}
}

// rolledBack is a part of the error with which a rollback stops a table's other writers.
const rolledBack = "rolled back"

// explainedErrors holds a part of each error that a fault, or another process, may cause.
var explainedErrors = []string{
	faulty.ErrFailed.Error(),
	checkpoint.ErrFenced.Error(),
	checkpoint.ErrInDoubt.Error(),
	catalog.ErrRaced.Error(),
	rolledBack,
	// The target of a rollback may expire.
	"has just expired",
	// A late retry can bring back an expired snapshot without its files. The audit sees any file that is truly lost.
	"is missing, and snapshot",
}

// misreadErrors holds a part of each error that a false answer of the store may cause.
var misreadErrors = []string{
	fs.ErrNotExist.Error(),
	paimon.ErrDamaged.Error(),
	"says that it is missing",
	"does not have the definition",
}

func (p *process) isErrorExplained() bool {
	isInError := func(part string) bool { return strings.Contains(p.err.Error(), part) }
	// A job follows a new schema by itself, but a statement must be run again.
	metAlter := !p.isJob && errors.Is(p.err, checkpoint.ErrAltered)
	return p.store.Crashed() || metAlter ||
		slices.ContainsFunc(explainedErrors, isInError) ||
		(p.store.Misled() && slices.ContainsFunc(misreadErrors, isInError))
}
