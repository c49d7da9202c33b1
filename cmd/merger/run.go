package main

import (
	"errors"
	"os"
	"runtime/pprof"
	"time"

	"github.com/spf13/cobra"

	"merger/internal/command"
	"merger/internal/runtime"
)

// runFlags holds the flags of merger run.
type runFlags struct {
	common
	http          httpFlags
	group         command.Group
	stateFolder   string
	profile       string
	untilCaughtUp bool
}

func runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run JOB.sql...",
		Short: "Run a job until it gets a signal, or until its sources end",
		Long: `Run a job until it gets SIGINT or SIGTERM, or until its sources end.
Several files are read as one script.
Each table records how far it has read its sources, so a job that is run again continues where it stopped.`,
		Example: `  merger run job.sql --http 9090
  merger run job.sql --until-caught-up -D execution.checkpointing.interval=1s
  merger run job.sql --rebuild       # after a change of its queries
  merger run job.sql --group wide    # on each of several machines`,
		Args: needJobFiles,
		RunE: flags.run,
	}
	flags.register(cmd, "info")
	flags.http.register(cmd)
	flags.registerRebuild(cmd)
	set := cmd.Flags()
	set.BoolVar(&flags.untilCaughtUp, "until-caught-up", false,
		"stop after the records that the sources hold when the job starts")
	set.StringVar(&flags.stateFolder, "state-dir", "",
		"the `folder` for local state, which is only a cache (default: in the user's cache folder)")
	set.StringVar(&flags.group.Name, "group", "",
		"join the instance group with this `name`, whose instances divide the job's buckets among them")
	set.DurationVar(&flags.group.Timeout, "group-timeout", 15*time.Second,
		"how long an instance may be unreachable before other instances take over its buckets")
	set.StringVar(&flags.group.Replaces, "replaces", "",
		"for a rolling upgrade: join even though the group still runs the older job with this `fingerprint`")
	set.StringVar(&flags.profile, "cpu-profile", "", "write a CPU profile to this `file`")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, files []string) error {
	p, plan, err := f.startJob(cmd, files)
	if err != nil {
		return err
	}
	p.Group, err = checkGroup(cmd, f.group, &f.common, files, plan)
	if err != nil {
		return err
	}
	if f.stateFolder == "" {
		p.StateFolder = runtime.DefaultState()
	} else {
		lock, err := runtime.LockState(f.stateFolder)
		if err != nil {
			return err
		}
		defer lock.Close()
		p.StateFolder = f.stateFolder
	}
	if plan.Job == nil {
		p.Log.Warn("no INSERT reads a source, so there is no job to keep running")
	}
	stopServer, err := f.http.serve(p, f.group.Name)
	if err != nil {
		return err
	}
	defer stopServer()
	p.UntilCaughtUp = f.untilCaughtUp
	p.Watch = p.console.watch
	p.Restartable = true
	p.Patient = true
	return profiled(f.profile, func() error { return p.Run(cmd.Context(), plan) })
}

// profiled runs work, and writes a CPU profile of it to the file with the given name. If the name is "", it only runs
// work.
func profiled(name string, work func() error) error {
	if name == "" {
		return work()
	}
	file, err := os.Create(name)
	if err != nil {
		return usageError{err}
	}
	_ = pprof.StartCPUProfile(file) // This fails only if another profile is being recorded.
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, file.Close())
}
